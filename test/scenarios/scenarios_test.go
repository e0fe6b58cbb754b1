package scenarios

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the transcripts")

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(path), "testdata/"), ".txtar"), func(t *testing.T) {
			t.Parallel()
			if err := check(path, *update); err != nil {
				t.Error(err)
			}
		})
	}
}

// check plays the scenario in a file. With rewrite it replaces the transcript, and nothing else.
func check(path string, rewrite bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	s, err := parse(path, text)
	if err != nil {
		return err
	}
	transcript, unmet, err := s.play()
	switch {
	case err != nil:
		return errors.Join(unmet, err, fmt.Errorf("until then:\n%s", transcript))
	case rewrite:
		return errors.Join(unmet, os.WriteFile(path, s.withTranscript(transcript), 0o644))
	default:
		return errors.Join(unmet, s.compare(transcript))
	}
}
