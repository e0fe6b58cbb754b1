package main

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

const legend = `
PRICE is that of all machines bought by the end, an hour. UNFIT pods fit no machine: they are not UNBOUND, and
no run waits for them. LAST BOUND runs from the autoscaler's start. AS PLANNED is, of all the pending pods, those
whose last toleration of a hold is of their node's. BY THE AGENT is plimsoll_steered_pods_total. DECIDING and
IN ROUNDS are summed over the run, from each autoscaler's own metrics. Plimsoll's memory is the agent's peak
plus the server's.
`

// share is a part of a whole. With no whole, there is nothing to show.
type share struct{ part, whole int }

// String rounds down, so that 100% means all.
func (s share) String() string {
	if s.whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%% (%d/%d)", math.Floor(1000*float64(s.part)/float64(s.whole))/10, s.part, s.whole)
}

func report(out io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPRICE\tNODES\tEMPTY\tUNBOUND\tUNFIT\tLAST BOUND\tAS PLANNED\tBY THE AGENT\tDECIDING\tIN ROUNDS\tROUNDS\tCALLS\tRESIZES\tMEMORY\tAUTOSCALER")
	for _, r := range results {
		spent := "-\t-\t-\t-\t-"
		if e := r.effort; e != nil {
			spent = fmt.Sprintf("%.3f s\t%.3f s\t%d\t%d\t%d", e.decideSeconds, e.roundSeconds, e.rounds, e.calls, e.resizes)
		}
		fmt.Fprintf(table, "%.1f\t%d\t%d\t%d\t%d\t%.1f s\t%s\t%s\t%s\t%d MB\t%s\n",
			r.price, r.nodes, r.empty, r.unbound, r.unfit, r.lastBound.Seconds(), r.asPlanned, r.claimed, spent, r.peakMemory/1e6, r.autoscaler)
	}
	table.Flush()
	fmt.Fprint(out, legend)
}
