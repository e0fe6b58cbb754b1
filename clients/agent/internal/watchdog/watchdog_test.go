package watchdog

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatIsStuck(t *testing.T) {
	for name, c := range map[string]struct {
		work func(context.Context)
		want Part
	}{
		"a long step": {func(context.Context) { time.Sleep(time.Hour) }, Actuator},
		"a long wait": {func(ctx context.Context) {
			defer Await(ctx)()
			time.Sleep(time.Hour)
		}, ""},
		"a wait that outlasts its context": {func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			defer Await(ctx)()
			time.Sleep(time.Hour)
		}, Actuator},
		"many steps between waits": {func(ctx context.Context) {
			for range 60 {
				Await(ctx)()
				time.Sleep(time.Minute)
			}
		}, ""},
		"a step within another": {func(ctx context.Context) {
			time.Sleep(time.Minute)
			_, done := Watch(ctx, Commit, "")
			defer done()
			time.Sleep(time.Hour)
		}, Commit},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got Part
			stall, wait := Run(t.Context(), func(ctx context.Context) {
				ctx, done := Watch(ctx, Actuator, "")
				defer done()
				c.work(ctx)
			})
			if stall != nil {
				got = stall.Part
				wait()
			}
			if got != c.want {
				t.Errorf("%s: %q is stuck, want %q", name, got, c.want)
			}
		})
	}
}

func TestWorkThatOutlastsItsContextIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		stall, wait := Run(ctx, func(context.Context) { time.Sleep(2 * time.Hour) })
		if stall == nil || stall.Part != Shutdown || ctx.Err() == nil {
			t.Fatalf("got %v", stall)
		}
		wait()
	})
}

func TestTimeInWhichTheProcessDidNotRunDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dog := &watchdog{tasks: map[*task]struct{}{}}
		Watch(context.WithValue(t.Context(), taskKey{}, &task{dog: dog}), Cache, "")
		time.Sleep(time.Hour)
		for range Limit / tick {
			if dog.age() != nil {
				t.Fatal("the time with no ticks was counted")
			}
		}
		if dog.age() == nil {
			t.Error("the ticks were not counted")
		}
	})
}
