// Package stall ends a test whose input has stalled the code that reads it.
package stall

import (
	"runtime/debug"
	"testing"
	"time"
)

// limit is no measure of speed: it only tells a busy machine from work that has no end.
const limit = time.Minute

// Limit panics, with every goroutine's stack, if the test has not ended within a minute.
//
// While it fuzzes, go test gives each input 10 s. This limit is for the seeds and the inputs that
// were kept, which it otherwise runs with none.
func Limit(t testing.TB) {
	timer := time.AfterFunc(limit, func() {
		debug.SetTraceback("all")
		panic(t.Name() + " has stalled")
	})
	t.Cleanup(func() { timer.Stop() })
}
