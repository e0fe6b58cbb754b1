package aws

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const (
	gpuLabel          = "k8s.amazonaws.com/accelerator"
	ebsZoneLabel      = "topology.ebs.csi.aws.com/zone"
	eksGroupLabel     = "eks.amazonaws.com/nodegroup"
	eksCapacityLabel  = "eks.amazonaws.com/capacityType"
	capacityTypeLabel = keys.CapacityType
)

// The values of capacityTypeLabel.
const onDemandCapacity, spotCapacity, mixedCapacity = "on-demand", "spot", "mixed"

// templateOf promises only what every one of the offer's types has, since AWS picks among them.
func (c *cloud) templateOf(asg *astypes.AutoScalingGroup, o offer) *providerv1.Template {
	least := o.types[0]
	for _, t := range o.types[1:] {
		least = machineType{
			name: shared(least.name, t.name), arch: shared(least.arch, t.arch),
			cpus: min(least.cpus, t.cpus), mebibytes: min(least.mebibytes, t.mebibytes), gpus: min(least.gpus, t.gpus),
			gpuResource: shared(least.gpuResource, t.gpuResource), gpuType: shared(least.gpuType, t.gpuType),
		}
	}
	resources := map[string]string{"cpu": strconv.FormatInt(least.cpus, 10), "memory": fmt.Sprintf("%dMi", least.mebibytes), "pods": "110"}
	labels := map[string]string{
		"kubernetes.io/os": "linux", "kubernetes.io/arch": least.arch, "node.kubernetes.io/instance-type": least.name,
		keys.Region: c.region, capacityTypeLabel: o.capacityType,
	}
	if least.gpus > 0 && least.gpuResource != "" {
		resources[least.gpuResource] = strconv.FormatInt(least.gpus, 10)
		labels[gpuLabel] = least.gpuType
	}
	if len(asg.AvailabilityZones) > 0 {
		zone := slices.Min(asg.AvailabilityZones)
		labels[keys.Zone], labels[ebsZoneLabel] = zone, zone
	}
	eksCapacity := map[string]string{onDemandCapacity: "ON_DEMAND", spotCapacity: "SPOT"}[o.capacityType]
	if name := tagsOf(asg)[eksGroupTag]; name != "" {
		labels[eksGroupLabel], labels[eksCapacityLabel] = name, eksCapacity
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return &providerv1.Template{Allocatable: resources, Capacity: maps.Clone(resources), Labels: labels}
}

func shared(a, b string) string {
	if a != b {
		return ""
	}
	return a
}
