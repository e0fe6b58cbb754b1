// Package scenarios runs the text scenarios in testdata through the real decision, over many rounds.
// README.md describes their format.
package scenarios
