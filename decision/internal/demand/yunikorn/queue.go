package yunikorn

import (
	"fmt"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// queue is one round's account of a queue. A nil queue has no limits.
type queue struct {
	path     string
	parent   *queue
	accounts []account
}

type account struct {
	limit
	// running is what bound pods take, and promised what the admitted ones will.
	running, promised int64
}

// ask is so many pods with the same requests.
type ask struct {
	requests *pb.Resources
	pods     int
}

func total(asks []ask, resource string) (sum int64) {
	for _, a := range asks {
		sum = plus(sum, requested(a.requests, resource), a.pods)
	}
	return sum
}

func (q *queue) setMax(limits []limit) {
	q.accounts = make([]account, len(limits))
	for i, l := range limits {
		q.accounts[i].limit = l
	}
}

// limits yields each limit from the queue up to the root, with the queue that sets it.
func (q *queue) limits(yield func(*queue, *account) bool) {
	for ; q != nil; q = q.parent {
		for i := range q.accounts {
			if !yield(q, &q.accounts[i]) {
				return
			}
		}
	}
}

func (q *queue) run(a ask) {
	for _, account := range q.limits {
		account.running = plus(account.running, requested(a.requests, account.resource), a.pods)
	}
}

func (q *queue) promise(asks []ask) {
	for _, account := range q.limits {
		account.promised = plus(account.promised, total(asks, account.resource), 1)
	}
}

// shortage is a limit, as it stood when it had no room for what was needed.
type shortage struct {
	path string
	account
	needed int64
}

// lacks returns the first limit with too little left. One that is already passed stops only the
// pods that ask for its resource.
func (q *queue) lacks(asks []ask) (shortage, bool) {
	for owner, account := range q.limits {
		if needed := total(asks, account.resource); needed > 0 && plus(needed, plus(account.running, account.promised, 1), 1) > account.max {
			return shortage{owner.path, *account, needed}, true
		}
	}
	return shortage{}, false
}

func (s shortage) describe(who string) string {
	taken := inWords(s.resource, s.running) + " in use"
	if s.promised > 0 {
		taken += " and " + inWords(s.resource, s.promised) + " for pods ahead of it"
	}
	return fmt.Sprintf("queue %s is short of %s: its max is %s, with %s, and %s needs %s",
		s.path, s.resource, inWords(s.resource, s.max), taken, who, inWords(s.resource, s.needed))
}
