// Package recovery starts the real agent and server on what an earlier release left behind.
package recovery
