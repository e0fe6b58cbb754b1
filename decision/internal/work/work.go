// Package work counts what a decision does, and ends it when its caller has gone.
package work

import "context"

// between is how many steps pass between two looks at the context: well under a millisecond's worth.
const between = 2048

// Meter counts steps. A step is about what one fit check costs, some tens of nanoseconds. A nil
// Meter counts nothing and never stops.
type Meter struct {
	ctx         context.Context
	spent, next int
	err         error
}

// Run runs the task, which is abandoned at a call of [Meter.Spend] once the context has ended. It
// then returns the context's error, and whatever the task was building must be thrown away.
func Run(ctx context.Context, task func(*Meter) error) (err error) {
	m := &Meter{ctx: ctx}
	// Unwinding spares every search an error that it could only pass on. Other panics are left alone.
	defer func() {
		if m.err != nil {
			_, err = recover(), m.err
		}
	}()
	m.Spend(0)
	return task(m)
}

// Spend is the checkpoint that every long loop calls. It may block for as long as the context's Err
// does, and it may never return, so nothing that outlives the round may be half changed.
func (m *Meter) Spend(steps int) {
	if m == nil {
		return
	}
	if m.spent += steps; m.spent >= m.next {
		m.look()
	}
}

// Spent returns the steps so far. They can depend on the order of a map, so no plan may rest on them.
func (m *Meter) Spent() int {
	if m == nil {
		return 0
	}
	return m.spent
}

func (m *Meter) look() {
	m.next = m.spent + between
	if err := m.ctx.Err(); err != nil {
		m.err = err
		panic(err)
	}
}
