package trim

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// addPlugins guesses what a DaemonSet gives its nodes, from its name and the host's folders that it
// mounts. Nothing in the API says so. A wrong yes costs steering, and a wrong no a short delay.
func addPlugins(set *pb.DaemonSet, volumes []corev1.Volume) {
	suggests := func(word string, folders ...string) bool {
		return strings.Contains("-"+set.GetName()+"-", "-"+word+"-") || slices.ContainsFunc(volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(v.HostPath.Path+"/", folder) })
		})
	}
	set.ProvidesNetwork = suggests("cni", "/cni/")
	set.ProvidesStorage = suggests("csi", "/plugins_registry/", "/kubelet/plugins/")
	set.ProvidesDevices = suggests("device-plugin", "/device-plugins/", "/run/nvidia/")
}
