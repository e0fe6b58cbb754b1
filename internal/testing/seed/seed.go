// Package seed gives the seeds of the tests that draw their cases.
package seed

import (
	"cmp"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Fresh returns another seed in each run, and logs it. If PLIMSOLL_FRESH has any text, the seed
// follows from that: CI sets it to the source tree's hash, so that each change meets new cases and a
// rerun meets the same ones.
func Fresh(t testing.TB) uint64 {
	t.Helper()
	text := cmp.Or(os.Getenv("PLIMSOLL_FRESH"), strconv.FormatUint(rand.Uint64(), 36))
	t.Logf("PLIMSOLL_FRESH=%s repeats this run", text)
	return uint64(crc32.ChecksumIEEE([]byte(text))) + 1
}

// Range reads PLIMSOLL_SEEDS, which is a count or FIRST-LAST. Without it, the range is the fallback.
func Range(t testing.TB, fallback string) (first, last uint64) {
	t.Helper()
	text := cmp.Or(os.Getenv("PLIMSOLL_SEEDS"), fallback)
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		from, to = "1", text
	}
	first, firstErr := strconv.ParseUint(from, 10, 64)
	last, lastErr := strconv.ParseUint(to, 10, 64)
	if firstErr != nil || lastErr != nil || last < first {
		t.Fatalf("PLIMSOLL_SEEDS=%s: want a count, or FIRST-LAST", text)
	}
	return first, last
}
