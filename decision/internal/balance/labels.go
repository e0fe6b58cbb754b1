package balance

import (
	"regexp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// placeLabels say where a node is, or what made it, and not what it is. The clouds' are here too,
// since a plugin for Cluster Autoscaler has no way to name its own.
var placeLabels = []string{
	keys.Hostname, keys.Region, keys.BetaRegion, "beta.kubernetes.io/fluentd-ds-ready",
	"alpha.eksctl.io/instance-id", "k8s.amazonaws.com/eniConfig",
	"eks.amazonaws.com/sourceLaunchTemplateId", "eks.amazonaws.com/sourceLaunchTemplateVersion", "eks.amazonaws.com/nodegroup-image",
	"aksEngineVersion", "creationSource", "resourceNameSuffix",
	"kubernetes.azure.com/node-image-version", "kubernetes.azure.com/consolidated-additional-properties",
	"cluster.x-k8s.io/deployment-name", "cluster.x-k8s.io/set-name",
}

// poolOrZone matches the keys by which installers and drivers name a node's pool or its zone, such as
// cloud.google.com/gke-nodepool, lke.linode.com/pool-id and topology.ebs.csi.aws.com/zone. A bare
// "pool" or "zone" is an operator's own word, and may well say what a group is for.
var poolOrZone = regexp.MustCompile(
	`(?i)(((node|instance)[-_]?group|(node|agent|machine)[-_]?pool|machine[-_]?(set|deployment)|/(pool|zone))([-_]?(name|id))?|^poolName)$`)

func namesPlace(key string) bool {
	return slices.Contains(placeLabels, key) || poolOrZone.MatchString(key)
}
