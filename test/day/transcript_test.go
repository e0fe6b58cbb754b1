package day

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/test/internal/world"
)

func clock(at time.Duration) string {
	seconds := int(at.Seconds())
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// lines is the transcript, with one line for neighbours that differ only in their subject.
func (d *day) lines() (lines []string) {
	for events := d.transcript; len(events) > 0; {
		first, words := events[0], []string{clock(events[0].At), string(events[0].Kind)}
		alike := func(e world.Event) bool { return e.At == first.At && e.Kind == first.Kind && e.Text == first.Text }
		for ; len(events) > 0 && alike(events[0]); events = events[1:] {
			words = append(words, events[0].Subject)
		}
		line := strings.TrimSpace(strings.Join(words, " "))
		switch {
		case first.Kind == scripted:
			line += " " + first.Text
		case first.Text != "":
			line += ": " + first.Text
		}
		lines = append(lines, line)
	}
	return lines
}

// state lists the nodes as they are now, with what the last plan says of them, and the pending pods.
func (d *day) state() string {
	var text strings.Builder
	names := func(node string) (names []string) {
		for _, p := range d.podsOn(node) {
			names = append(names, world.NameOf(p))
		}
		return names
	}
	kept := map[string]string{}
	for _, node := range d.Plan().GetKeptNodes() {
		kept[node.GetNode()] = node.GetReason() + ": " + node.GetDetail()
	}
	for _, n := range d.Nodes() {
		fmt.Fprintf(&text, "%s in zone %s, %.0f%% used by %v. %s\n",
			n.Name, n.Labels[corev1.LabelTopologyZone], 100*d.utilization(n), names(n.Name), kept[n.Name])
	}
	fmt.Fprintf(&text, "pending: %v", names(""))
	return text.String()
}

// report says how the day failed, and how to see it again.
func (d *day) report(seed uint64) string {
	const tail = 40
	lines := d.lines()
	return fmt.Sprintf("seed %d breaks %q at %s: %v\nTo repeat it: make day SEEDS=%[1]d-%[1]d\n\n...\n%[5]s\n\n%[6]s",
		seed, d.broken, clock(d.now()), d.failure, strings.Join(lines[max(len(lines)-tail, 0):], "\n"), d.state())
}
