package day

import (
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-dev/plimsoll/test/internal/world"
)

// restBegins leaves five hours after the last episode, for a backoff to be forgotten and the last nodes to go.
// The rest is longer than the three hours after which a failed replacement is tried again.
const restBegins = 20*time.Hour + 30*time.Minute

// rest holds that the day ends with no call, eviction or write of the ledger.
type rest struct {
	revision uint64
}

func (o *rest) judge(d *day, events []world.Event) error {
	before := o.revision
	o.revision = d.Ledger().GetRevision()
	if d.now() <= restBegins {
		return nil
	}
	for _, e := range events {
		if e.Kind == world.Called || e.Kind == world.Evicted {
			return fmt.Errorf("there is still a %s: %s", e.Kind, e.Subject+" "+e.Text)
		}
	}
	if o.revision != before {
		return errors.New("the ledger is still written")
	}
	if d.now() >= length {
		d.count("a day ends at rest")
	}
	return nil
}
