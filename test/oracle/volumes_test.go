package oracle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const diskDriver, awsDriver = "disks.example.com", "ebs.csi.aws.com"

func volumeRules() []rule {
	const unbindable = "available persistent volumes"
	return []rule{
		{"bound volumes' node affinity", "PersistentVolume's node affinity", func(c *cluster, pod *corev1.Pod) {
			c.bind(c.mount(pod, "")).Spec.NodeAffinity = c.volumeAffinity()
		}},
		{"bound volumes' zone labels", "VolumeZone", func(c *cluster, pod *corev1.Pod) {
			c.bind(c.mount(pod, "")).Labels = map[string]string{oneOf(c, zone, corev1.LabelFailureDomainBetaZone): oneOf(c, "a", "b", "a__c")}
		}},
		{"allowed topologies", unbindable, func(c *cluster, pod *corev1.Pod) {
			if claim := c.mount(pod, oneOf(c, "zonal", "zonal", "anywhere", "in-tree")); c.oneIn(6) {
				claim.Annotations["volume.kubernetes.io/selected-node"] = oneOf(c, c.nodes...).Name
			}
		}},
		{"volumes that wait for a claim", unbindable, staticClaims},
		{"claims that cannot be used", "ersistent", brokenClaim},
		{"ReadWriteOncePod", "ReadWriteOncePod", (*cluster).mountExclusive},
		{"attach limits", "NodeVolumeLimits", (*cluster).mountBound},
		{"ephemeral volumes", "Volume", ephemeralVolume},
		{"storage capacity", "enough free storage", func(c *cluster, pod *corev1.Pod) {
			claim := c.mount(pod, oneOf(c, "tracked", "tracked", "tracked", "untracked"))
			claim.Spec.Resources.Requests[corev1.ResourceStorage] = c.quantity("1Gi", "2Gi", "3Gi")
		}},
	}
}

func (c *cluster) addStorage() {
	class := func(name, provisioner string, mode storagev1.VolumeBindingMode) *storagev1.StorageClass {
		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: &mode}
		c.objects = append(c.objects, class)
		return class
	}
	class("immediate", diskDriver, storagev1.VolumeBindingImmediate)
	class("anywhere", diskDriver, storagev1.VolumeBindingWaitForFirstConsumer)
	class("in-tree", "kubernetes.io/aws-ebs", storagev1.VolumeBindingWaitForFirstConsumer)
	class("local", "kubernetes.io/no-provisioner", storagev1.VolumeBindingWaitForFirstConsumer)
	for _, name := range []string{"tracked", "untracked"} {
		class(name, name+".example.com", storagev1.VolumeBindingWaitForFirstConsumer)
		c.addCapacities(name)
	}
	zonal := class("zonal", diskDriver, storagev1.VolumeBindingWaitForFirstConsumer)
	for range 1 + c.IntN(2) {
		term := corev1.TopologySelectorTerm{MatchLabelExpressions: someOf(c,
			corev1.TopologySelectorLabelRequirement{Key: zone, Values: someOf(c, "a", "b", "c")},
			corev1.TopologySelectorLabelRequirement{Key: "disk", Values: []string{"ssd"}},
			corev1.TopologySelectorLabelRequirement{Key: "rack", Values: []string{"1", "2"}})}
		zonal.AllowedTopologies = append(zonal.AllowedTopologies, term)
	}
	for range 2 * len(c.nodes) {
		volume := c.newVolume(oneOf(c, "local", "local", "local", "zonal"))
		volume.Labels = c.labels([]string{"speed", "fast", ""})
		volume.Spec.NodeAffinity = c.volumeAffinity()
		volume.Spec.AccessModes = oneOf(c, volume.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadWriteMany})
		switch c.IntN(10) {
		case 0:
			volume.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		case 1:
			volume.Status.Phase = oneOf(c, corev1.VolumePending, corev1.VolumeFailed)
		case 2:
			volume.DeletionTimestamp = new(metav1.NewTime(now))
		}
	}
}

// addCapacities gives a class a driver, and storage of every reach.
func (c *cluster) addCapacities(class string) {
	c.objects = append(c.objects, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: class + ".example.com"},
		Spec:       storagev1.CSIDriverSpec{StorageCapacity: new(class == "tracked")},
	})
	size := func() *resource.Quantity { return new(c.quantity("0", "1Gi", "2Gi", "3Gi")) }
	for _, node := range c.nodes {
		own := &metav1.LabelSelector{MatchLabels: map[string]string{host: node.Name}}
		zonal := &metav1.LabelSelector{MatchLabels: map[string]string{zone: oneOf(c, "a", "b")}}
		ownInZone := &metav1.LabelSelector{MatchLabels: map[string]string{host: node.Name, zone: "a"}}
		notOnDisk := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "disk", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"ssd"}},
		}}
		c.objects = append(c.objects, &storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: c.name("capacity")}, StorageClassName: class,
			NodeTopology: oneOf(c, own, own, own, own, own, zonal, ownInZone, notOnDisk, nil),
			Capacity:     oneOf(c, size(), size(), size(), nil), MaximumVolumeSize: oneOf(c, size(), nil),
		})
	}
}

func (c *cluster) newVolume(class string) *corev1.PersistentVolume {
	name, size := c.name("volume"), c.quantity("1Gi", "2Gi", "3Gi")
	// Of two volumes of one size the scheduler takes either, so it would have no one verdict.
	size.Add(*resource.NewQuantity(int64(c.names), resource.BinarySI))
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: corev1.ResourceList{corev1.ResourceStorage: size},
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, VolumeMode: new(corev1.PersistentVolumeFilesystem),
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: name}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
	c.objects = append(c.objects, volume)
	return volume
}

func (c *cluster) volumeAffinity() *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: c.nodeTerms()}}
}

func (c *cluster) newClaim(pod *corev1.Pod, name, class string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, ResourceVersion: "1", Annotations: map[string]string{}},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, VolumeMode: new(corev1.PersistentVolumeFilesystem),
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: c.quantity("1Gi")}},
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	}
	claim.UID = uidOf(claim)
	c.claims, c.objects = append(c.claims, claim), append(c.objects, claim)
	return claim
}

func (c *cluster) use(pod *corev1.Pod, claim string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: c.name("mount"), VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	})
}

// mount gives the pod a new claim that is not bound.
func (c *cluster) mount(pod *corev1.Pod, class string) *corev1.PersistentVolumeClaim {
	claim := c.newClaim(pod, c.name("claim"), class)
	c.use(pod, claim.Name)
	return claim
}

func reserve(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

func (c *cluster) bind(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume := c.newVolume(*claim.Spec.StorageClassName)
	reserve(volume, claim)
	volume.Status.Phase, claim.Status.Phase, claim.Spec.VolumeName = corev1.VolumeBound, corev1.ClaimBound, volume.Name
	claim.Annotations["pv.kubernetes.io/bind-completed"] = "yes"
	return volume
}

// share mounts one of the namespace's bound claims with that access mode, if it has any.
func (c *cluster) share(pod *corev1.Pod, mode corev1.PersistentVolumeAccessMode) bool {
	claims := slices.DeleteFunc(slices.Clone(c.claims), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Namespace != pod.Namespace || claim.Status.Phase != corev1.ClaimBound || claim.Spec.AccessModes[0] != mode || len(claim.OwnerReferences) > 0
	})
	if len(claims) > 0 {
		c.use(pod, oneOf(c, claims...).Name)
	}
	return len(claims) > 0
}

func (c *cluster) mountBound(pod *corev1.Pod) {
	for range 1 + c.IntN(2) {
		if c.oneIn(3) && c.share(pod, corev1.ReadWriteOnce) {
			continue
		}
		volume := c.bind(c.mount(pod, ""))
		volume.Spec.PersistentVolumeSource = oneOf(c, volume.Spec.PersistentVolumeSource, volume.Spec.PersistentVolumeSource,
			corev1.PersistentVolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + volume.Name}},
			corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{}})
	}
}

func (c *cluster) mountExclusive(pod *corev1.Pod) {
	if c.oneIn(3) || !c.share(pod, corev1.ReadWriteOncePod) {
		claim := c.mount(pod, "")
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
		c.bind(claim)
	}
}

func staticClaims(c *cluster, pod *corev1.Pod) {
	for range oneOf(c, 1, 1, 2, 3) {
		claim := c.mount(pod, oneOf(c, "local", "local", "local", "zonal"))
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = c.quantity("1Gi", "2Gi", "3Gi")
		switch c.IntN(10) {
		case 0:
			claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		case 1:
			claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		case 2, 3:
			claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"speed": "fast"}}
		case 4:
			volume := c.newVolume(*claim.Spec.StorageClassName)
			volume.Spec.NodeAffinity = c.volumeAffinity()
			reserve(volume, claim)
			if c.oneIn(3) {
				volume.Spec.ClaimRef.UID, volume.Status.Phase = "an earlier claim", corev1.VolumeReleased
			}
		}
	}
}

func brokenClaim(c *cluster, pod *corev1.Pod) {
	switch c.IntN(8) {
	case 0:
		c.use(pod, "missing")
	case 1:
		c.mount(pod, oneOf(c, "immediate", "missing", ""))
	case 2:
		c.mount(pod, "anywhere").DeletionTimestamp = new(metav1.NewTime(now))
	case 3:
		c.mount(pod, "anywhere").Spec.VolumeName = c.newVolume("anywhere-else").Name
	case 4:
		claim := c.mount(pod, "")
		c.bind(claim)
		claim.Spec.VolumeName, claim.Status.Phase = "missing", oneOf(c, corev1.ClaimBound, corev1.ClaimLost)
	default: // Once it is bound, its class no longer matters.
		c.bind(c.mount(pod, oneOf(c, "immediate", "missing", "zonal")))
	}
}

func ephemeralVolume(c *cluster, pod *corev1.Pod) {
	claim := c.newClaim(pod, pod.Name+"-scratch", "zonal")
	if pod.Spec.NodeName == "" && c.oneIn(2) {
		c.objects, c.toCome = c.objects[:len(c.objects)-1], append(c.toCome, claim)
	}
	claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: pod.Name, UID: uidOf(pod), Controller: new(true)}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}},
	}})
}
