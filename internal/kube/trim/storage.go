package trim

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The volume controller's and the scheduler's notes on a claim.
const (
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
)

// The marks of the default storage class.
const (
	defaultClass     = "storageclass.kubernetes.io/is-default-class"
	betaDefaultClass = "storageclass.beta.kubernetes.io/is-default-class"
)

// The CSI drivers whose attach limits the scheduler applies to in-tree volumes.
const (
	awsDriver      = "ebs.csi.aws.com"
	gceDriver      = "pd.csi.storage.gke.io"
	azureDriver    = "disk.csi.azure.com"
	cinderDriver   = "cinder.csi.openstack.org"
	portworxDriver = "pxd.portworx.com"
)

// Volume trims a persistent volume.
func Volume(volume *corev1.PersistentVolume) *pb.Volume {
	out := &pb.Volume{
		Name:         volume.Name,
		Labels:       volume.Labels,
		Driver:       volumeDriver(&volume.Spec.PersistentVolumeSource),
		StorageClass: className(&volume.ObjectMeta, &volume.Spec.StorageClassName),
		Capacity:     quantity.Amount(volume.Spec.Capacity[corev1.ResourceStorage], 0),
		AccessModes:  accessModes(volume.Spec.AccessModes),
		Block:        is(volume.Spec.VolumeMode, corev1.PersistentVolumeBlock),
		Available:    volume.Status.Phase == corev1.VolumeAvailable && volume.DeletionTimestamp == nil,
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		out.NodeAffinity = nodeSelector(affinity.Required)
	}
	// A released volume still names its old claim, and a new claim of that name cannot have it.
	if claim := volume.Spec.ClaimRef; claim != nil && volume.Status.Phase != corev1.VolumeReleased {
		out.Claim = cmp.Or(claim.Namespace, metav1.NamespaceDefault) + "/" + claim.Name
	}
	return out
}

// Claim trims a persistent volume claim.
func Claim(claim *corev1.PersistentVolumeClaim) *pb.Claim {
	_, completed := claim.Annotations[bindCompleted]
	return &pb.Claim{
		Namespace:    namespaceOf(&claim.ObjectMeta),
		Name:         claim.Name,
		VolumeName:   claim.Spec.VolumeName,
		Bound:        claim.Spec.VolumeName != "" && (completed || claim.Status.Phase == corev1.ClaimBound),
		StorageClass: className(&claim.ObjectMeta, claim.Spec.StorageClassName),
		AccessModes:  accessModes(claim.Spec.AccessModes),
		Request:      quantity.Amount(claim.Spec.Resources.Requests[corev1.ResourceStorage], 0),
		Block:        is(claim.Spec.VolumeMode, corev1.PersistentVolumeBlock),
		Selector:     labelSelector(claim.Spec.Selector),
		SelectedNode: claim.Annotations[selectedNode],
		Unusable:     claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost,
	}
}

// ClaimTemplate trims the claim of that name which a template would make.
func ClaimTemplate(namespace, name string, meta metav1.ObjectMeta, spec corev1.PersistentVolumeClaimSpec) *pb.Claim {
	meta = metav1.ObjectMeta{
		Namespace: namespace, Name: name, Annotations: pick(meta.Annotations, corev1.BetaStorageClassAnnotation),
	}
	out := Claim(&corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: spec})
	out.DefaultClass = spec.StorageClassName == nil && len(meta.Annotations) == 0
	return out
}

// StorageClass trims a storage class.
func StorageClass(class *storagev1.StorageClass) *pb.StorageClass {
	out := &pb.StorageClass{
		Name:                 class.Name,
		Provisioner:          provisionerDriver(class.Provisioner),
		WaitForFirstConsumer: is(class.VolumeBindingMode, storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if class.Annotations[defaultClass] == "true" || class.Annotations[betaDefaultClass] == "true" {
		out.IsDefault, out.CreatedUnix = true, unix(&class.CreationTimestamp)
	}
	var terms []*pb.NodeSelectorTerm
	for _, topology := range class.AllowedTopologies {
		var all []*pb.Requirement
		for _, r := range topology.MatchLabelExpressions {
			all = append(all, &pb.Requirement{Key: r.Key, Operator: string(corev1.NodeSelectorOpIn), Values: sorted(r.Values)})
		}
		terms = append(terms, &pb.NodeSelectorTerm{Labels: ordered(all)})
	}
	if len(terms) > 0 {
		out.AllowedTopologies = &pb.NodeSelector{Terms: terms}
	}
	return out
}

// CSINode trims a CSINode.
func CSINode(node *storagev1.CSINode) *pb.CsiNode {
	out := &pb.CsiNode{Name: node.Name}
	for _, driver := range node.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			out.VolumeLimits = with(out.VolumeLimits, driver.Name, *driver.Allocatable.Count)
		}
	}
	return out
}

// CSIDriver trims a CSIDriver.
func CSIDriver(driver *storagev1.CSIDriver) *pb.CsiDriver {
	return &pb.CsiDriver{Name: driver.Name, StorageCapacity: is(driver.Spec.StorageCapacity, true)}
}

// StorageCapacity trims a CSIStorageCapacity.
func StorageCapacity(capacity *storagev1.CSIStorageCapacity) *pb.StorageCapacity {
	out := &pb.StorageCapacity{
		Namespace:    namespaceOf(&capacity.ObjectMeta),
		Name:         capacity.Name,
		StorageClass: capacity.StorageClassName,
		NodeTopology: labelSelector(capacity.NodeTopology),
	}
	if capacity.Capacity != nil {
		out.Capacity = new(quantity.Amount(*capacity.Capacity, 0))
	}
	if capacity.MaximumVolumeSize != nil {
		out.MaximumVolumeSize = new(quantity.Amount(*capacity.MaximumVolumeSize, 0))
	}
	return out
}

// className prefers the annotation that came before the field, as the volume controller does.
func className(meta *metav1.ObjectMeta, field *string) string {
	if name, ok := meta.Annotations[corev1.BetaStorageClassAnnotation]; ok || field == nil {
		return name
	}
	return *field
}

func accessModes(modes []corev1.PersistentVolumeAccessMode) []string {
	var out []string
	for _, mode := range modes {
		out = append(out, string(mode))
	}
	return sorted(out)
}

func volumeDriver(source *corev1.PersistentVolumeSource) string {
	switch {
	case source.CSI != nil:
		return source.CSI.Driver
	case source.AWSElasticBlockStore != nil:
		return awsDriver
	case source.GCEPersistentDisk != nil:
		return gceDriver
	case source.AzureDisk != nil:
		return azureDriver
	case source.Cinder != nil:
		return cinderDriver
	case source.PortworxVolume != nil:
		return portworxDriver
	default:
		return ""
	}
}

func provisionerDriver(provisioner string) string {
	switch provisioner {
	case "kubernetes.io/aws-ebs":
		return awsDriver
	case "kubernetes.io/gce-pd":
		return gceDriver
	case "kubernetes.io/azure-disk":
		return azureDriver
	case "kubernetes.io/cinder":
		return cinderDriver
	case "kubernetes.io/portworx-volume":
		return portworxDriver
	default:
		return provisioner
	}
}
