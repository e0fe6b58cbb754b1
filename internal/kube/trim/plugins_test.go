package trim_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
)

func TestWhatADaemonSetProvides(t *testing.T) {
	for _, c := range []struct {
		name, folder              string
		network, storage, devices bool
	}{
		{name: "logs", folder: "/var/log"},
		{name: "picnic", folder: "/opt/picni"},
		{name: "istio-cni-node", network: true},
		{name: "net", folder: "/etc/cni", network: true},
		{name: "ebs-csi-node", storage: true},
		{name: "disks", folder: "/var/lib/kubelet/plugins_registry", storage: true},
		{name: "nvidia-device-plugin", devices: true},
		{name: "fpga", folder: "/var/lib/kubelet/device-plugins", devices: true},
	} {
		set := new(appsv1.DaemonSet)
		set.Name = c.name
		set.Spec.Template.Spec.Volumes = []corev1.Volume{{}, {VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.folder}}}}
		got := trim.DaemonSet(set)
		if got.GetProvidesNetwork() != c.network || got.GetProvidesStorage() != c.storage || got.GetProvidesDevices() != c.devices {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
