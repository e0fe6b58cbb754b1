// Package cases runs each txtar file of test/cases through `plimsoll plan`.
//
// A case opens with a sentence on why its outcome is right. Its files are cluster.yaml,
// groups.yaml, args (more flags), any files that those name, and want.json (see [outcome]).
package cases
