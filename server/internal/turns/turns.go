// Package turns shares the processor between clusters. Go's scheduler is fair to goroutines, so it
// gives most to whoever asks most, and keeps a short round waiting behind long ones.
//
// A job computes only while it has a turn, and offers the turn back at each checkpoint. An account
// that has kept within its allowance goes first. One that has not uses what the others leave, and
// leaves a core free for them, for the network and for the garbage collector. The allowance comes
// back with time, so no account starves.
package turns

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// An account earns a tenth of the time that passes. It can save up maxCredit and owe maxDebt:
	// time that nobody else wanted is not held against it for longer.
	allowance = 10
	maxCredit = 250 * time.Millisecond
	maxDebt   = 50 * time.Millisecond

	// quantum is how long a job computes before it offers its turn.
	quantum = 500 * time.Microsecond
	// linger keeps a frugal account's core for its next job. A round is several, with short waits
	// for the network between them.
	linger = 3 * time.Millisecond
)

// Scheduler gives out the turns.
type Scheduler struct {
	// These are the most turns at once: in all, when one over its allowance takes one, and for one account.
	most, mostIfOver, mostEach int

	mu               sync.Mutex
	running, waiting []*job
	// lingering is the frugal account whose job ended last, at lingeringSince.
	lingering      *Account
	lingeringSince time.Time
	again          *time.Timer
}

// New returns a scheduler for so many cores.
func New(cores int) *Scheduler {
	// Even on one core, a job that is slow to reach a checkpoint must not stop all others.
	return &Scheduler{most: max(cores, 2), mostIfOver: max(cores-1, 1), mostEach: max(cores/2, 1)}
}

// MostEach is how many jobs of one account can compute at once.
func (s *Scheduler) MostEach() int { return s.mostEach }

// Account is one cluster's share.
type Account struct {
	scheduler *Scheduler
	running   int
	// credit is as of settled.
	credit  time.Duration
	settled time.Time
}

// NewAccount returns an account with its full credit.
func (s *Scheduler) NewAccount() *Account {
	return &Account{scheduler: s, credit: maxCredit, settled: time.Now()}
}

func (a *Account) creditAt(now time.Time) time.Duration {
	return min(a.credit+now.Sub(a.settled)/allowance, maxCredit)
}

// Terms say how a job is run.
type Terms struct {
	// Background jobs give way to the other jobs of their account.
	Background bool
	// Overrun is called, on another goroutine, once the job has computed for Limit. Time spent
	// waiting for a turn does not count. It should end the job's context.
	Limit   time.Duration
	Overrun func()
	// Overgrown is called at a checkpoint, once the job seems to hold more than MaxBytes. It should end the
	// job's context too. Zero is no limit.
	MaxBytes  int64
	Overgrown func()
}

// job is also the context that its work is given.
type job struct {
	context.Context
	Terms
	account *Account
	granted chan struct{}
	// began is when its turn did, and zero while it waits. spent is the sum of its earlier turns.
	began time.Time
	spent time.Duration
	alarm *time.Timer
	// growth belongs to the goroutine of its work.
	growth growth
}

// Run calls work when it is the account's turn. Err of the context that work is given is the
// checkpoint: it blocks while others have their turns, and only work's goroutine may call it. Work
// must wait for nothing else. If ctx ends first, Run returns its cause.
func (a *Account) Run(ctx context.Context, terms Terms, work func(context.Context) error) error {
	s, j := a.scheduler, &job{Context: ctx, Terms: terms, account: a, granted: make(chan struct{}, 1), growth: growth{limit: terms.MaxBytes}}
	s.mu.Lock()
	j.alarm = time.AfterFunc(terms.Limit, j.checkLimit)
	s.queue(j, time.Now())
	s.mu.Unlock()
	defer s.finish(j)

	j.await()
	err := ctx.Err()
	if err == nil {
		err = work(j)
		j.growth.release()
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (j *job) Err() error {
	if j.Context.Err() != nil || time.Since(j.began) < quantum {
		return j.Context.Err()
	}
	s := j.account.scheduler
	s.mu.Lock()
	now, running := time.Now(), len(s.running)
	s.takeBack(j, now)
	s.queue(j, now)
	s.mu.Unlock()
	if j.growth.pause(running) {
		j.Overgrown()
	}
	j.await()
	j.growth.resume()
	return j.Context.Err()
}

// await returns with a turn. A job whose context has ended gets one at once, to wind up in.
func (j *job) await() {
	select {
	case <-j.granted:
	case <-j.Done():
		s := j.account.scheduler
		s.mu.Lock()
		if j.began.IsZero() {
			s.grant(j, time.Now())
		}
		s.mu.Unlock()
		<-j.granted
	}
}

func (j *job) spentAt(now time.Time) time.Duration {
	if j.began.IsZero() {
		return j.spent
	}
	return j.spent + now.Sub(j.began)
}

func (j *job) checkLimit() {
	s := j.account.scheduler
	s.mu.Lock()
	left, live := j.Limit-j.spentAt(time.Now()), j.alarm != nil
	if live && left > 0 {
		j.alarm.Reset(max(left, quantum))
	}
	s.mu.Unlock()
	if live && left <= 0 {
		j.Overrun()
	}
}

// Overdue returns how far the job that is furthest past its limit has gone past it, or zero.
func (s *Scheduler) Overdue() (most time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.running {
		most = max(most, j.spentAt(time.Now())-j.Limit)
	}
	return most
}

func (s *Scheduler) finish(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	j.alarm.Stop()
	j.alarm = nil
	s.takeBack(j, now)
	if j.account.credit > maxCredit/2 {
		s.lingering, s.lingeringSince = j.account, now
	}
	s.dispatch(now)
}

func (s *Scheduler) queue(j *job, now time.Time) {
	s.waiting = append(s.waiting, j)
	s.dispatch(now)
}

func (s *Scheduler) grant(j *job, now time.Time) {
	s.waiting, s.running = without(s.waiting, j), append(s.running, j)
	j.account.running++
	j.began = now
	j.granted <- struct{}{}
}

func (s *Scheduler) takeBack(j *job, now time.Time) {
	a, took := j.account, now.Sub(j.began)
	s.running = without(s.running, j)
	a.running--
	a.credit, a.settled = max(a.creditAt(now)-took, -maxDebt), now
	j.began, j.spent = time.Time{}, j.spent+took
}

func without(jobs []*job, j *job) []*job {
	at := slices.Index(jobs, j)
	return slices.Delete(jobs, at, at+1)
}

// dispatch grants every turn that can be had now.
func (s *Scheduler) dispatch(now time.Time) {
	for len(s.running) < s.most {
		j := s.next(now)
		if j == nil {
			return
		}
		if j.account.creditAt(now) <= 0 && s.coresInUse(j.account, now) >= s.mostIfOver {
			s.dispatchLater() // Time alone ends a lingering, and brings credit.
			return
		}
		s.grant(j, now)
	}
}

// next returns the first job in line of the account that has most credit and may run another, or nil.
func (s *Scheduler) next(now time.Time) (best *job) {
	for _, j := range s.waiting {
		switch {
		case j.account.running >= s.mostEach:
		case best == nil,
			j.account.creditAt(now) > best.account.creditAt(now),
			j.account == best.account && best.Background && !j.Background:
			best = j
		}
	}
	return best
}

func (s *Scheduler) coresInUse(asking *Account, now time.Time) int {
	if s.lingering != nil && s.lingering != asking && now.Sub(s.lingeringSince) < linger {
		return len(s.running) + 1
	}
	return len(s.running)
}

func (s *Scheduler) dispatchLater() {
	if s.again != nil {
		return
	}
	s.again = time.AfterFunc(linger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.again = nil
		s.dispatch(time.Now())
	})
}
