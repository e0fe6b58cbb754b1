package kinds_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestTheTableAndTheProtoAgree(t *testing.T) {
	for number, name := range pb.Kind_name {
		id := pb.Kind(number)
		if id != pb.Kind_KIND_UNSPECIFIED && (!deltas.Known(id) || kinds.ByID(id) == nil) {
			t.Errorf("%s needs a list in Delta of the message that it is named for, and a row in the table", name)
		}
	}
	fields := new(pb.Delta).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		hasRow := slices.ContainsFunc(kinds.All, func(kind *kinds.Kind) bool { return kind.Field == field.Number() })
		if field.Message() != nil && field.Name() != "removals" && (!hasRow || !field.IsList()) {
			t.Errorf("Delta.%s must be a list, with a Kind named for its message and a row in the table", field.Name())
		}
	}
}

func TestEachRowIsSound(t *testing.T) {
	names := map[string]bool{}
	for _, kind := range kinds.All {
		if names[kind.Name] || kinds.ByID(kind.ID) != kind {
			t.Errorf("%s shares its name or its message with another row", kind.Name)
		}
		names[kind.Name] = true
		if kind.Label == "" || kind.Optional && kind.Without == "" {
			t.Errorf("%s needs a label and, if it is optional, to say what is lost without it", kind.Name)
		}
		if !kind.Optional && !deltas.Baseline(kind.ID) {
			t.Errorf("%s must be optional: an agent may lack the right to it, and a server may not know it", kind.Name)
		}
	}
}

func TestTheChartLetsTheAgentWatchTheTableAndNoMore(t *testing.T) {
	template, err := os.ReadFile("../../../deploy/chart/templates/agent-rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	granted := map[schema.GroupResource]bool{}
	for line := range strings.Lines(string(template)) {
		text, _, _ := strings.Cut(line, "`")
		if !strings.HasPrefix(text, "- {") {
			continue
		}
		var rules []rbacv1.PolicyRule
		if err := yaml.UnmarshalStrict([]byte(text), &rules); err != nil {
			t.Fatal(err)
		}
		rule := rules[0]
		if !slices.Contains(rule.Verbs, "list") || !slices.Contains(rule.Verbs, "watch") {
			continue
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				granted[schema.GroupResource{Group: group, Resource: resource}] = true
			}
		}
	}
	for _, kind := range kinds.All {
		if !granted[kind.Resource.GroupResource()] {
			t.Errorf("the chart does not let the agent list and watch %s", kind.Resource.GroupResource())
		}
		delete(granted, kind.Resource.GroupResource())
	}
	if len(granted) > 0 {
		t.Errorf("the chart lets the agent watch %v, which the table lacks", slices.Collect(maps.Keys(granted)))
	}
}

func TestEachRowsClientReadsItsOwnResource(t *testing.T) {
	for _, kind := range kinds.All {
		if _, custom := kind.New().(*unstructured.Unstructured); custom {
			continue
		}
		client := fake.NewClientset()
		_, err := kind.Connect(kinds.Clients{Typed: client}, "").List(t.Context(), metav1.ListOptions{})
		if got := client.Actions()[0].GetResource(); err != nil || got != kind.Resource {
			t.Errorf("%s: listed %v (%v), want %v", kind.Name, got, err, kind.Resource)
		}
	}
}

func TestCustomResourcesAreToldApartByKind(t *testing.T) {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	widgets := kinds.Custom(kinds.Kind{}, "Widget", version.WithResource("widgets"),
		func(whole *unstructured.Unstructured) *pb.Volume { return &pb.Volume{Name: whole.GetName()} })
	table := kinds.All
	kinds.All = append(slices.Clone(table), widgets)
	defer func() { kinds.All = table }()

	var got pb.Delta
	for kind, want := range map[string]bool{"Widget": true, "Gadget": false, "Pod": false} {
		object := widgets.New()
		object.GetObjectKind().SetGroupVersionKind(version.WithKind(kind))
		object.SetName(kind)
		if added := kinds.Add(&got, object); added != want {
			t.Errorf("%s added: %t", kind, added)
		}
	}
	if !proto.Equal(&got, &pb.Delta{Volumes: []*pb.Volume{{Name: "Widget"}}}) {
		t.Errorf("got %v", &got)
	}
}

func TestListAllFollowsPagesAndFailsIfOneDoes(t *testing.T) {
	const total = 1200
	for _, expires := range []bool{false, true} {
		list := func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			from, _ := strconv.Atoi(options.Continue)
			if options.Limit != 500 || options.ResourceVersion != "" {
				t.Errorf("asked for %v", options)
			}
			if expires && from > 0 {
				return nil, apierrors.NewResourceExpired("too old")
			}
			page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: make([]corev1.Pod, min(500, total-from))}
			if next := from + len(page.Items); next < total {
				page.Continue = strconv.Itoa(next)
			}
			return page, nil
		}
		seen := 0
		version, err := kinds.ListAll(t.Context(), list, func(runtime.Object) { seen++ })
		if expires != (err != nil) || !expires && (seen != total || version != "7") {
			t.Errorf("expires %t: saw %d at version %q: %v", expires, seen, version, err)
		}
	}
}
