package fit

// What things cost, in steps. A step is about one fit check of a pod with no neighbours.
const (
	// stepsToMatch is for one selector against one set of labels, and stepsToJudge for a node selector.
	stepsToMatch, stepsToJudge = 2, 5
	// stepsToCount is for one pod in one counter.
	stepsToCount = 2
	// stepsForKey is for spelling out a rule, to see whether it is known.
	stepsForKey = 20
)

// spend counts work whose amount does not depend on the order of any map or list of the index.
func (s *Sim) spend(steps int) {
	s.Steps += steps
	s.Work.Spend(steps)
}
