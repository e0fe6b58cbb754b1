package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/files/groupfile"
	"github.com/plimsoll-dev/plimsoll/test/internal/world"
)

// The sections that every scenario may have. Any other is for a step to read.
const (
	groupsSection     = "groups.yaml"
	settingsSection   = "settings.yaml"
	clusterSection    = "cluster.yaml"
	stepsSection      = "steps"
	transcriptSection = "transcript"
)

type scenario struct {
	path     string
	archive  *txtar.Archive
	sections map[string]*section

	*world.World
	transcript strings.Builder
	// recent is what has happened since the last expect line that a step followed.
	recent []world.Event
	// revision is the ledger's from before those events.
	revision uint64
}

type section struct {
	// line is that of its marker.
	line int
	text []byte
	used bool
}

// inPlace pads the text, so that a YAML reader's line numbers are those of the scenario.
func (s *section) inPlace() []byte { return slices.Concat(bytes.Repeat([]byte("\n"), s.line), s.text) }

func parse(path string, text []byte) (*scenario, error) {
	s := &scenario{path: path, archive: txtar.Parse(text), sections: map[string]*section{}}
	line := bytes.Count(s.archive.Comment, []byte("\n")) + 1
	for _, file := range s.archive.Files {
		if s.sections[file.Name] != nil {
			return nil, s.at(line, fmt.Errorf("there are two sections %s", file.Name))
		}
		s.sections[file.Name] = &section{line: line, text: file.Data, used: file.Name == transcriptSection}
		line += bytes.Count(file.Data, []byte("\n")) + 1
	}
	for _, name := range []string{groupsSection, stepsSection} {
		if _, err := s.section(name); err != nil {
			return nil, s.at(1, err)
		}
	}
	groups, err := groupfile.Parse(path, s.sections[groupsSection].inPlace())
	if err != nil {
		return nil, err
	}
	s.World = world.New(groups, settings.Default())
	for name, read := range map[string]func(*scenario, []string) error{settingsSection: set, clusterSection: apply} {
		if given := s.sections[name]; given != nil {
			if err := read(s, []string{name}); err != nil {
				return nil, s.at(given.line, err)
			}
		}
	}
	return s, nil
}

func (s *scenario) at(line int, err error) error { return fmt.Errorf("%s:%d: %w", s.path, line, err) }

func (s *scenario) section(name string) (*section, error) {
	found := s.sections[name]
	if found == nil {
		return nil, fmt.Errorf("there is no section `-- %s --`", name)
	}
	found.used = true
	return found, nil
}

func (s *scenario) configure(document []byte) error {
	changed, err := config.Apply(s.Settings, document, config.NoFiles)
	if err != nil {
		return err
	}
	s.Settings = changed
	_, err = decision.Check(changed)
	return err
}

// play runs the steps. unmet has the expectations that do not hold, and err what ended the run early.
func (s *scenario) play() (transcript string, unmet, err error) {
	steps, expecting, expected := s.sections[stepsSection], false, false
	s.Settle()
	s.record()
	for i, line := range strings.Split(string(steps.text), "\n") {
		words, number := strings.Fields(line), steps.line+1+i
		switch {
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case words[0] == "expect":
			expecting, expected = true, true
			err = s.expect(words[1:])
		default:
			if expecting {
				s.recent, s.revision, expecting = nil, s.Ledger().GetRevision(), false
			}
			err = s.step(words)
		}
		if _, is := errors.AsType[unmetError](err); is {
			unmet, err = errors.Join(unmet, s.at(number, err)), nil
		}
		if err != nil {
			return s.transcript.String(), unmet, s.at(number, err)
		}
	}
	for _, file := range s.archive.Files {
		if unused := s.sections[file.Name]; !unused.used {
			err = errors.Join(err, s.at(unused.line, fmt.Errorf("no step reads the section %s", file.Name)))
		}
	}
	if !expected {
		err = errors.Join(err, s.at(steps.line, errors.New("there is no expect line")))
	}
	return s.transcript.String(), unmet, err
}

func (s *scenario) step(words []string) error {
	c, err := lookUp(commands, "step", words)
	if err != nil {
		return err
	}
	fmt.Fprintf(&s.transcript, "> %s\n", strings.Join(words, " "))
	defer s.record()
	defer s.Settle()
	return c(s, words[1:])
}

// record writes the new events, with one line for those of one moment that differ only in their subject.
func (s *scenario) record() {
	events := s.TakeEvents()
	s.recent = append(s.recent, events...)
	var lines []world.Event
	subjects := map[world.Event][]string{}
	for _, e := range events {
		subject := e.Subject
		e.Subject = ""
		if subjects[e] == nil {
			lines = append(lines, e)
		}
		subjects[e] = append(subjects[e], subject)
	}
	for _, e := range lines {
		const most = 8
		names := subjects[e]
		if len(names) > most {
			names = []string{fmt.Sprintf("%s and %d more", names[0], len(names)-1)}
		}
		line := strings.TrimSpace(string(e.Kind) + " " + strings.Join(names, " "))
		if e.Text != "" {
			line += ": " + e.Text
		}
		seconds := int(e.At.Seconds())
		fmt.Fprintf(&s.transcript, "%d:%02d:%02d %s\n", seconds/3600, seconds/60%60, seconds%60, line)
	}
}

func (s *scenario) withTranscript(transcript string) []byte {
	files := slices.DeleteFunc(slices.Clone(s.archive.Files), func(f txtar.File) bool { return f.Name == transcriptSection })
	files = append(files, txtar.File{Name: transcriptSection, Data: []byte(transcript)})
	return txtar.Format(&txtar.Archive{Comment: s.archive.Comment, Files: files})
}

// compare shows where the transcript first differs from the stored one.
func (s *scenario) compare(transcript string) error {
	stored, err := s.section(transcriptSection)
	if err != nil {
		return s.at(1, fmt.Errorf("%w; -update writes it", err))
	}
	if string(stored.text) == transcript {
		return nil
	}
	got, want, line := strings.SplitAfter(transcript, "\n"), strings.SplitAfter(string(stored.text), "\n"), stored.line+1
	for got[0] == want[0] {
		got, want, line = got[1:], want[1:], line+1
	}
	head := func(lines []string) string { return strings.Join(lines[:min(len(lines), 6)], "") }
	return s.at(line, fmt.Errorf("the transcript differs from here; -update rewrites it\ngot:\n%swant:\n%s",
		head(got), head(want)))
}
