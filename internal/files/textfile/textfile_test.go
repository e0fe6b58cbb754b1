package textfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEncodingsGiveTheSameText(t *testing.T) {
	for name, raw := range map[string]string{
		"UTF-8":             "a: é\n",
		"UTF-8 with a mark": "\xef\xbb\xbfa: é\n",
		"UTF-16LE":          "\xff\xfea\x00:\x00 \x00\xe9\x00\n\x00",
		"UTF-16BE":          "\xfe\xff\x00a\x00:\x00 \x00\xe9\x00\n",
	} {
		if got, err := readFrom(strings.NewReader(raw), name, 100); err != nil || string(got) != "a: é\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestStreamLimit(t *testing.T) {
	if got, err := readFrom(strings.NewReader("12345"), "pipe", 5); err != nil || string(got) != "12345" {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	if _, err := readFrom(strings.NewReader("123456"), "pipe", 5); err == nil || !strings.HasPrefix(err.Error(), "pipe: larger than") {
		t.Errorf("past the limit: got %v", err)
	}
}

func TestLargeFileIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "large"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(ConfigLimit + 1); err != nil {
		t.Fatal(err)
	}
	if _, err := readFrom(file, "large", ConfigLimit); err == nil || err.Error() != "large: larger than the limit of 16 MiB" {
		t.Errorf("got %v", err)
	}
	if offset, _ := file.Seek(0, io.SeekCurrent); offset != 0 {
		t.Errorf("read %d bytes first", offset)
	}
}

func TestErrorsNameTheFileOnce(t *testing.T) {
	folder := t.TempDir()
	for _, path := range []string{filepath.Join(folder, "absent"), folder} {
		_, err := Read(path, 100)
		if err == nil || strings.Count(err.Error(), path) != 1 || errors.Is(err, fs.ErrNotExist) == (path == folder) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
