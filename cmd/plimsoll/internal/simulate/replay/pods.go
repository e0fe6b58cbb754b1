package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/simulate/trace"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const namespace = "trace"

// pod is one pod of a job. An evicted one is gone, and a new one does the rest of its work.
type pod struct {
	job    *trace.Job
	shape  *shape
	name   string
	serial int
	node   *machine
	// work is the running time that it needs, and waited its forerunners' time without a node.
	work, waited      time.Duration
	created, started  time.Duration
	gone              bool
	changed, reported bool
}

// shape is what equal pods share.
type shape struct {
	needs amounts
	spec  *pb.PodSpec
	// suits says, by index, which groups' nodes could take such a pod.
	suits []bool
	// waiting is oldest first.
	waiting []*pod
}

func (w *world) arrive() {
	job := &w.Trace.Jobs[w.arrived]
	s := w.shapeOf(job)
	for range job.Count {
		w.create(&pod{job: job, shape: s, work: job.Duration})
	}
	w.lastWork = w.now
	if w.arrived++; w.arrived < len(w.Trace.Jobs) {
		w.at(w.Trace.Jobs[w.arrived].Arrival, w.arrive)
	}
}

func (w *world) create(p *pod) {
	w.created++
	p.serial, p.name, p.created = w.created, "pod-"+strconv.Itoa(w.created), w.now
	if len(p.shape.waiting) == 0 {
		w.backlog = append(w.backlog, p.shape)
	}
	p.shape.waiting = append(p.shape.waiting, p)
	w.add(Pending, 1)
	w.addAmounts(CPUDemand, p.shape.needs, 1)
	w.podChanged(p)
}

func (w *world) bind(p *pod, m *machine) {
	p.node, p.started = m, w.now
	p.waited += w.now - p.created
	m.pods, m.free = append(m.pods, p), m.free.plus(p.shape.needs, -1)
	w.running++
	w.add(Pending, -1)
	w.addAmounts(CPUUsed, p.shape.needs, 1)
	w.podChanged(p)
	w.at(w.now+p.work, func() {
		if p.gone {
			return
		}
		w.remove(p)
		w.lastWork, w.result.Waits = w.now, append(w.result.Waits, p.waited)
		if w.Progress != nil {
			w.Progress()
		}
	})
}

func (w *world) evict(p *pod) {
	w.remove(p)
	w.result.Evictions++
	w.create(&pod{job: p.job, shape: p.shape, work: p.work - (w.now - p.started), waited: p.waited})
}

func (w *world) remove(p *pod) {
	p.gone = true
	p.node.pods = slices.DeleteFunc(p.node.pods, func(other *pod) bool { return other == p })
	p.node.free = p.node.free.plus(p.shape.needs, 1)
	w.running--
	w.addAmounts(CPUDemand, p.shape.needs, -1)
	w.addAmounts(CPUUsed, p.shape.needs, -1)
	w.podChanged(p)
}

func (w *world) shapeOf(job *trace.Job) *shape {
	key := fmt.Sprintf("%d %d %d %q %q %q", job.MilliCPU, job.Memory, job.GPUs, job.GPUTypes, job.NodeSelector, job.Tolerates)
	if s := w.shapes[key]; s != nil {
		return s
	}
	rules := &pb.Constraints{NodeSelector: job.NodeSelector}
	s := &shape{
		needs: amounts{milliCPU: job.MilliCPU, memory: job.Memory, gpus: job.GPUs, pods: 1},
		spec:  &pb.PodSpec{Requests: &pb.Resources{MilliCpu: job.MilliCPU, Memory: job.Memory}, Constraints: rules},
	}
	tolerated, gpuResource := job.Tolerates, ""
	if job.GPUs > 0 {
		gpuResource = w.gpuResourceFor(job)
		s.spec.Requests.Other = map[string]int64{gpuResource: job.GPUs}
		// As the ExtendedResourceToleration admission plugin does.
		tolerated = append(slices.Clip(tolerated), gpuResource)
	}
	for _, taintKey := range tolerated {
		rules.Tolerations = append(rules.Tolerations, &pb.Toleration{Key: taintKey, Operator: "Exists"})
	}
	if len(job.GPUTypes) > 0 {
		types := &pb.Requirement{Key: w.Groups.GPULabel, Operator: "In", Values: job.GPUTypes}
		rules.NodeAffinity = &pb.NodeSelector{Terms: []*pb.NodeSelectorTerm{{Labels: []*pb.Requirement{types}}}}
	}
	for _, g := range w.groups {
		s.suits = append(s.suits, w.selects(job, g) && tolerates(tolerated, g) && (job.GPUs == 0 || g.gpuResource == gpuResource))
	}
	w.shapes[key] = s
	return s
}

// gpuResourceFor names the GPUs of the first group that the job selects, as a trace names none.
func (w *world) gpuResourceFor(job *trace.Job) string {
	var name string
	for _, g := range w.groups {
		if w.selects(job, g) {
			name = cmp.Or(name, g.gpuResource)
		}
	}
	return cmp.Or(name, keys.GPUResources()[0])
}

func (w *world) podMessage(p *pod) *pb.Pod {
	message := &pb.Pod{
		Namespace:     namespace,
		Name:          p.name,
		Uid:           p.name,
		Spec:          p.shape.spec,
		Phase:         pb.PodPhase_POD_PHASE_PENDING,
		Unschedulable: p.node == nil,
		CreatedUnix:   w.start.Add(p.created).Unix(),
		OwnerKind:     "Job",
		OwnerName:     p.job.Name,
	}
	if p.job.Pinned {
		message.Annotations = map[string]string{keys.SafeToEvict: "false"}
	}
	if p.node != nil {
		message.NodeName, message.Phase, message.Ready = p.node.name, pb.PodPhase_POD_PHASE_RUNNING, true
		message.StartedUnix = w.start.Add(p.started).Unix()
	}
	return message
}
