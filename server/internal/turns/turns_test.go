package turns

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// In these tests a sleep on the virtual clock stands for computing.

var unlimited = Terms{Limit: time.Hour, Overrun: func() {}}

// spin computes, with checkpoints, for so long or until it is ended. It adds what it does to done.
func spin(length time.Duration, done *atomic.Int64) func(context.Context) error {
	return func(ctx context.Context) error {
		for left := length; left > 0; left -= quantum {
			time.Sleep(quantum)
			done.Add(int64(quantum))
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return nil
	}
}

// hog gives the account so many endless jobs until the test ends.
func hog(t *testing.T, a *Account, jobs int, terms Terms) *atomic.Int64 {
	done := new(atomic.Int64)
	var all sync.WaitGroup
	for range jobs {
		all.Go(func() { _ = a.Run(t.Context(), terms, spin(time.Hour, done)) })
	}
	t.Cleanup(all.Wait)
	return done
}

func TestFrugalAccountNeitherWaitsNorShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(2)
		heavy := hog(t, s.NewAccount(), 8, unlimited)
		time.Sleep(time.Second)
		if done := time.Duration(heavy.Load()); done > time.Second || done < time.Second-quantum {
			t.Errorf("alone, eight jobs of one account computed for %s in a second", done)
		}

		const length = 50 * time.Millisecond
		began, before := time.Now(), heavy.Load()
		_ = s.NewAccount().Run(t.Context(), unlimited, spin(length, new(atomic.Int64)))
		if took, beside := time.Since(began), time.Duration(heavy.Load()-before); took != length || beside > length/allowance {
			t.Errorf("the job took %s, and the heavy account computed for %s meanwhile", took, beside)
		}
	})
}

func TestHeavyAccountsShareEqually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(2)
		many, one := hog(t, s.NewAccount(), 8, unlimited), hog(t, s.NewAccount(), 1, unlimited)
		time.Sleep(3 * time.Second)
		if ratio := float64(many.Load()) / float64(one.Load()); ratio < 0.9 || ratio > 1.1 {
			t.Errorf("eight jobs got %.2f times as much as one", ratio)
		}
	})
}

func TestHeavyAccountGetsItsAllowanceOnABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(2)
		heavy := hog(t, s.NewAccount(), 1, unlimited)
		time.Sleep(time.Second)
		before := heavy.Load()
		for range 500 {
			_ = s.NewAccount().Run(t.Context(), unlimited, spin(10*time.Millisecond, new(atomic.Int64)))
		}
		if got, want := time.Duration(heavy.Load()-before), 5*time.Second/allowance-maxDebt-2*quantum; got < want {
			t.Errorf("it computed for %s, want %s", got, want)
		}
	})
}

func TestBackgroundGivesWayWithinAnAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, background := New(2).NewAccount(), unlimited
		background.Background = true
		hog(t, a, 4, background)
		time.Sleep(time.Second)
		began := time.Now()
		_ = a.Run(t.Context(), unlimited, spin(100*time.Millisecond, new(atomic.Int64)))
		if took := time.Since(began); took > 100*time.Millisecond+quantum {
			t.Errorf("it took %s", took)
		}
	})
}

func TestLimitCountsOnlyComputing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, overrun := New(2).NewAccount(), errors.New("overrun")
		hog(t, a, 3, unlimited)
		for length, want := range map[time.Duration]error{90 * time.Millisecond: nil, time.Hour: overrun} {
			ctx, end := context.WithCancelCause(t.Context())
			var done atomic.Int64
			err := a.Run(ctx, Terms{Limit: 100 * time.Millisecond, Overrun: func() { end(overrun) }}, spin(length, &done))
			if !errors.Is(err, want) || time.Duration(done.Load()) > 100*time.Millisecond+2*quantum {
				t.Errorf("a job of %s computed for %s and gave %v", length, time.Duration(done.Load()), err)
			}
			end(nil)
		}
	})
}

func TestOnlyMemoryThatIsKeptEndsAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const piece, limit = 1 << 20, 16 << 20
		s, overgrown := New(2), errors.New("overgrown")
		run := func(keeps bool) (int, error) {
			ctx, end := context.WithCancelCause(t.Context())
			defer end(nil)
			terms := unlimited
			terms.MaxBytes, terms.Overgrown = limit, func() { end(overgrown) }
			held := 0
			err := s.NewAccount().Run(ctx, terms, func(ctx context.Context) error {
				var kept [][]byte
				defer func() { held = len(kept) * piece }()
				for range 10 * limit / piece {
					if !keeps {
						kept = nil
					}
					kept = append(kept, make([]byte, piece))
					if err := spin(quantum, new(atomic.Int64))(ctx); err != nil {
						return err
					}
				}
				return nil
			})
			return held, err
		}
		if _, err := run(false); err != nil {
			t.Errorf("a job that made only garbage gave %v", err)
		}
		// What each leaves behind must not let the next one take more.
		for range 5 {
			if kept, err := run(true); !errors.Is(err, overgrown) || kept < limit || kept > 2*limit {
				t.Errorf("a job kept %d MiB and gave %v", kept>>20, err)
			}
			var stats runtime.MemStats
			if runtime.ReadMemStats(&stats); stats.HeapAlloc > limit {
				t.Errorf("it left %d MiB", stats.HeapAlloc>>20)
			}
		}
	})
}

func TestStuckJobIsReportedAndStopsNoOtherAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, freed := New(1), make(chan struct{})
		stuck := s.NewAccount()
		go func() {
			_ = stuck.Run(t.Context(), Terms{Limit: time.Second, Overrun: func() {}}, func(context.Context) error { <-freed; return nil })
		}()
		time.Sleep(3 * time.Second)
		if got := s.Overdue(); got != 2*time.Second {
			t.Errorf("it is overdue by %s", got)
		}
		if err := s.NewAccount().Run(t.Context(), unlimited, spin(time.Second, new(atomic.Int64))); err != nil {
			t.Error(err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := stuck.Run(ctx, unlimited, func(context.Context) error { return errors.New("it ran") }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a job that waited past its deadline gave %v", err)
		}
		close(freed)
		synctest.Wait()
		if s.Overdue() != 0 || len(s.running)+len(s.waiting) > 0 {
			t.Error("a job is left")
		}
	})
}
