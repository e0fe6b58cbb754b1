// Package compat holds today's tree to what each release promised.
//
// A folder under testdata/releases is what the release of that tag or commit showed of itself: its Go API, protos,
// flags, configuration, chart, JSON and metrics, files that it wrote, and a conversation between its programs.
// `make record-release RELEASE=TAG` adds one, from the files in testdata/inputs, and it is never edited afterwards.
// `make compat` asks today's programs the same questions. An answer may have more in it than the release's, and
// nothing less or other.
//
// One test builds each release from git history, and is skipped where the commit is missing. The others need only
// this tree. It is a module of its own so that those who import Plimsoll do not get its libraries.
package compat
