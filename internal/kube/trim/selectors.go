package trim

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// labelSelector narrows the selector by the extra requirements. Nil, which matches nothing, stays nil.
func labelSelector(selector *metav1.LabelSelector, extra ...*pb.Requirement) *pb.LabelSelector {
	if selector == nil {
		return nil
	}
	all := slices.Grow(extra, len(selector.MatchLabels)+len(selector.MatchExpressions))
	for key, value := range selector.MatchLabels {
		all = append(all, &pb.Requirement{Key: key, Operator: string(metav1.LabelSelectorOpIn), Values: []string{value}})
	}
	for _, r := range selector.MatchExpressions {
		all = append(all, &pb.Requirement{Key: r.Key, Operator: string(r.Operator), Values: sorted(r.Values)})
	}
	return &pb.LabelSelector{Requirements: ordered(all)}
}

func nodeSelector(selector *corev1.NodeSelector) *pb.NodeSelector {
	if selector == nil {
		return nil
	}
	out := &pb.NodeSelector{}
	for _, term := range selector.NodeSelectorTerms {
		out.Terms = append(out.Terms, &pb.NodeSelectorTerm{
			Labels: nodeRequirements(term.MatchExpressions),
			Fields: nodeRequirements(term.MatchFields),
		})
	}
	return out
}

func nodeRequirements(all []corev1.NodeSelectorRequirement) []*pb.Requirement {
	var out []*pb.Requirement
	for _, r := range all {
		out = append(out, &pb.Requirement{Key: r.Key, Operator: string(r.Operator), Values: sorted(r.Values)})
	}
	return ordered(out)
}

// ordered gives equal sets of requirements one spelling, so that their pods fall into one class.
func ordered(all []*pb.Requirement) []*pb.Requirement {
	slices.SortFunc(all, compareRequirements)
	return slices.CompactFunc(all, func(a, b *pb.Requirement) bool { return compareRequirements(a, b) == 0 })
}

func compareRequirements(a, b *pb.Requirement) int {
	return cmp.Or(
		cmp.Compare(a.GetKey(), b.GetKey()),
		cmp.Compare(a.GetOperator(), b.GetOperator()),
		slices.Compare(a.GetValues(), b.GetValues()))
}

func sorted(values []string) []string {
	if slices.IsSorted(values) {
		return values
	}
	return slices.Sorted(slices.Values(values))
}
