package scaleup

import "time"

// serveOverdue buys from the live groups alone for the pods that have waited longer than a node takes
// to come. A group in dry run never delivers, so unless another autoscaler grows it, a pod for which
// it is the best choice would wait for ever.
func (p *Packer) serveOverdue(podGroups []*equivalenceGroup) {
	if !p.state.Live || p.state.Settings.DryRun || len(p.dry) == 0 {
		return
	}
	var overdue []*equivalenceGroup
	for _, eg := range unplaced(podGroups) {
		due := time.Unix(eg.pods[eg.next].Created, 0).Add(p.state.Settings.MaxNodeProvisionTime)
		p.state.WakeAt(due)
		if p.state.Reached(due) {
			overdue = append(overdue, eg)
		}
	}
	if len(overdue) == 0 {
		return
	}
	for _, s := range p.dry {
		s.blocked = true
	}
	p.serveAlike(overdue)
	for _, s := range p.dry {
		s.blocked = false
	}
	p.placeOnRoom(unplaced(podGroups))
}
