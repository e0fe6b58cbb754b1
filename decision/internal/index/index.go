// Package index holds a cluster between rounds, with equal pods sharing one class.
//
// The order of every map and pod list here depends on the deltas that built it. A decision sorts
// whatever it reads in order, so that an index that followed deltas decides as a rebuilt one does.
package index

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Key names an object of a known kind.
type Key struct{ Namespace, Name string }

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Compare orders keys by namespace, then name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Index is a cluster. Only Apply changes it.
type Index struct {
	// Pods has no finished pods.
	Pods map[Key]*Pod
	// Unbound holds the pods that have no node.
	Unbound         *Host
	ReplicaGroups   map[string]*ReplicaGroup
	SchedulingSpecs map[string]*SchedulingSpec
	// PVCUsers counts the bound pods that mount each claim.
	PVCUsers map[Key]int

	DaemonSets     map[Key]*pb.DaemonSet
	PDBs           map[Key]*pb.Budget
	PVCs           map[Key]*pb.Claim
	ConfigMaps     map[Key]*pb.ConfigMap
	Namespaces     map[string]*pb.Namespace
	PVs            map[string]*pb.Volume
	StorageClasses map[string]*pb.StorageClass
	CSINodes       map[string]*pb.CsiNode

	hosts     map[string]*Host
	nodeCount int
	sorted    []*Host // nil once a node has come or gone
	keys      keyWriter
}

// Host is a node name with the pods bound to it. The Node itself may arrive later or leave first.
type Host struct {
	Name string
	Node *pb.Node
	// Rank is the host's place in Hosts, while it has a Node.
	Rank int
	// LabelProfile is equal for nodes whose labels differ at most in the host name.
	LabelProfile   string
	ProviderIDHash uint64

	Pods             []*Pod
	MilliCPU, Memory int64
	Other            map[string]int64
	Terminating      int
}

// New returns an empty cluster.
func New() *Index {
	return &Index{
		Pods:            map[Key]*Pod{},
		Unbound:         &Host{},
		ReplicaGroups:   map[string]*ReplicaGroup{},
		SchedulingSpecs: map[string]*SchedulingSpec{},
		PVCUsers:        map[Key]int{},
		DaemonSets:      map[Key]*pb.DaemonSet{},
		PDBs:            map[Key]*pb.Budget{},
		PVCs:            map[Key]*pb.Claim{},
		ConfigMaps:      map[Key]*pb.ConfigMap{},
		Namespaces:      map[string]*pb.Namespace{},
		PVs:             map[string]*pb.Volume{},
		StorageClasses:  map[string]*pb.StorageClass{},
		CSINodes:        map[string]*pb.CsiNode{},
		hosts:           map[string]*Host{},
	}
}

// Objects counts what the index holds.
func (ix *Index) Objects() int {
	return len(ix.Pods) + ix.nodeCount + len(ix.DaemonSets) + len(ix.PDBs) + len(ix.PVCs) + len(ix.ConfigMaps) +
		len(ix.Namespaces) + len(ix.PVs) + len(ix.StorageClasses) + len(ix.CSINodes)
}

// Hosts returns the hosts that have a Node, in order of name.
func (ix *Index) Hosts() []*Host {
	if ix.sorted == nil {
		ix.sorted = make([]*Host, 0, ix.nodeCount)
		for _, host := range ix.hosts {
			if host.Node != nil {
				ix.sorted = append(ix.sorted, host)
			}
		}
		slices.SortFunc(ix.sorted, func(a, b *Host) int { return cmp.Compare(a.Name, b.Name) })
		for rank, host := range ix.sorted {
			host.Rank = rank
		}
	}
	return ix.sorted
}

// Host returns the named node, or nil.
func (ix *Index) Host(name string) *Host {
	if host := ix.hosts[name]; host != nil && host.Node != nil {
		return host
	}
	return nil
}

// Apply changes the cluster by the whole delta or, if the delta is malformed, not at all.
func (ix *Index) Apply(delta *pb.Delta) error {
	if err := validate(delta); err != nil {
		return err
	}
	for _, key := range delta.GetRemovals() {
		ix.remove(key)
	}
	for _, node := range delta.GetNodes() {
		ix.putNode(node)
	}
	ix.putPods(delta.GetPods())
	putNamespaced(ix.DaemonSets, delta.GetDaemonSets())
	putNamespaced(ix.PDBs, delta.GetBudgets())
	putNamespaced(ix.PVCs, delta.GetClaims())
	putNamespaced(ix.ConfigMaps, delta.GetConfigMaps())
	putNamed(ix.Namespaces, delta.GetNamespaces())
	putNamed(ix.PVs, delta.GetVolumes())
	putNamed(ix.StorageClasses, delta.GetStorageClasses())
	putNamed(ix.CSINodes, delta.GetCsiNodes())
	return nil
}

type named interface{ GetName() string }

type namespaced interface {
	named
	GetNamespace() string
}

func putNamed[T named](into map[string]T, objects []T) {
	for _, object := range objects {
		into[object.GetName()] = object
	}
}

func putNamespaced[T namespaced](into map[Key]T, objects []T) {
	for _, object := range objects {
		into[Key{object.GetNamespace(), object.GetName()}] = object
	}
}

func (ix *Index) remove(object *pb.ObjectKey) {
	key := Key{object.GetNamespace(), object.GetName()}
	switch object.GetKind() {
	case pb.Kind_KIND_NODE:
		if host := ix.Host(key.Name); host != nil {
			host.Node, ix.sorted = nil, nil
			ix.nodeCount--
			ix.forgetIfUnused(host)
		}
	case pb.Kind_KIND_POD:
		ix.removePod(key)
	case pb.Kind_KIND_DAEMON_SET:
		delete(ix.DaemonSets, key)
	case pb.Kind_KIND_BUDGET:
		delete(ix.PDBs, key)
	case pb.Kind_KIND_CLAIM:
		delete(ix.PVCs, key)
	case pb.Kind_KIND_CONFIG_MAP:
		delete(ix.ConfigMaps, key)
	case pb.Kind_KIND_NAMESPACE:
		delete(ix.Namespaces, key.Name)
	case pb.Kind_KIND_VOLUME:
		delete(ix.PVs, key.Name)
	case pb.Kind_KIND_STORAGE_CLASS:
		delete(ix.StorageClasses, key.Name)
	case pb.Kind_KIND_CSI_NODE:
		delete(ix.CSINodes, key.Name)
	case pb.Kind_KIND_UNSPECIFIED:
	}
}

func (ix *Index) putNode(node *pb.Node) {
	host := ix.hostNamed(node.GetName())
	if host.Node == nil {
		ix.nodeCount++
		ix.sorted = nil
	}
	host.Node = node
	host.ProviderIDHash = ledger.Hash(node.GetProviderId())
	host.LabelProfile = ix.keys.labelProfile(node.GetLabels(), keys.Hostname)
}

func (ix *Index) hostNamed(name string) *Host {
	if name == "" {
		return ix.Unbound
	}
	host := ix.hosts[name]
	if host == nil {
		host = &Host{Name: name}
		ix.hosts[name] = host
	}
	return host
}

func (ix *Index) forgetIfUnused(host *Host) {
	if host.Node == nil && len(host.Pods) == 0 {
		delete(ix.hosts, host.Name)
	}
}
