// Package textfile is the one place where a file's bytes become text. A byte-order mark is
// dropped, and UTF-16 that has one, as PowerShell writes it, becomes UTF-8.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Size limits, in bytes.
const (
	// ConfigLimit is for files that people write: settings, node groups, policies.
	ConfigLimit = 16 << 20
	// DataLimit is for files that programs write: cluster dumps and snapshots.
	DataLimit = 2 << 30
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read returns the text of a file. A file of more than limit bytes is refused unread.
// Errors name the file.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, named(path, err)
	}
	defer file.Close()
	return readFrom(file, path, limit)
}

// ReadPath is [Read] for a path that may be [Stdin]. It also returns what messages call the text.
func ReadPath(path string, stdin io.Reader, limit int64) (name string, text []byte, err error) {
	if path == Stdin {
		name = "standard input"
		text, err = readFrom(stdin, name, limit)
		return name, text, err
	}
	text, err = Read(path, limit)
	return path, text, err
}

func readFrom(r io.Reader, name string, limit int64) ([]byte, error) {
	size := sizeOf(r)
	if size > limit {
		return nil, tooLarge(name, limit)
	}
	raw := &io.LimitedReader{R: bufio.NewReaderSize(r, 256<<10), N: limit + 1}
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := text.ReadFrom(transform.NewReader(raw, unicode.BOMOverride(transform.Nop))); err != nil {
		return nil, named(name, err)
	}
	if raw.N == 0 {
		return nil, tooLarge(name, limit)
	}
	return text.Bytes(), nil
}

// sizeOf returns the size of a regular file, and zero for anything else.
func sizeOf(r io.Reader) int64 {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s: larger than the limit of %g MiB", name, float64(limit)/(1<<20))
}

func named(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
