//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kubeclient"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

const (
	switchedOff = "going on without"
	widgetCRD   = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
	widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: first}\n"
)

func TestOptionalKinds(t *testing.T) {
	s := newScene(t, general)
	var err error
	s.server, err = s.StartServer(t.Context(), s.provider, "--scan-interval=1s")
	s.must(err)
	s.scaleWithoutARight()
	s.followACustomResource()
}

func (s *scene) scaleWithoutARight() {
	ctx := s.t.Context()
	s.must(s.Client.RbacV1().Roles(rig.Namespace).Delete(ctx, "plimsoll-agent-priorities", metav1.DeleteOptions{}))
	var err error
	s.agent, err = s.StartAgent(ctx, "agent", s.server)
	s.must(err)
	logged := func(text string) condition {
		return func() error { return exactly("lines with "+text, strings.Count(s.agent.Log(), text), 1) }
	}
	s.deploy("web", 4, "1")
	s.settle(s.running("web", 4), logged(switchedOff+" the ConfigMap"), logged("is forbidden"))
	s.must(s.InstallAccounts(ctx))
	s.settle(logged("now watching the ConfigMap"), logged(switchedOff), logged("the server is deciding"))
	s.agent.Kill()
}

// followACustomResource runs an agent in this process, where the table can have a row more. Its
// objects travel as storage classes, so that the real server takes them.
func (s *scene) followACustomResource() {
	ctx := s.t.Context()
	widgets := kinds.Custom(kinds.Kind{Label: "widgets", Optional: true, Without: "none are known"},
		"Widget", schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"},
		func(whole *unstructured.Unstructured) *pb.StorageClass {
			return &pb.StorageClass{Name: whole.GetName()}
		})
	table := kinds.All
	kinds.All = append(slices.DeleteFunc(slices.Clone(table), func(k *kinds.Kind) bool { return k.ID == widgets.ID }), widgets)
	s.t.Cleanup(func() { kinds.All = table })

	// RBAC comes first, so only with the right does a missing API show as one.
	s.must(s.Apply(ctx, []byte(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets}
rules: [{apiGroups: [example.com], resources: [widgets], verbs: [list, watch]}]
`)))
	_, err := s.Kubectl(ctx, "create", "clusterrolebinding", "widgets", "--clusterrole=widgets", "--serviceaccount="+rig.Namespace+":plimsoll-agent")
	s.must(err)

	sent := &tap{kind: widgets.ID}
	logs := s.runAgentHere(sent)
	warned := func(times int) condition {
		return func() error { return exactly("warnings", logs.Len(), times) }
	}
	s.settle(sent.is("hello", "unwatched"), warned(1))
	s.t.Log(logs.All()[0].Message, logs.All()[0].ContextMap())

	s.must(s.Apply(ctx, []byte(widgetCRD)))
	s.await(sent.is("hello", "unwatched", "watched"))
	s.await(func() error { return s.Apply(ctx, []byte(widget)) })
	s.settle(sent.is("hello", "unwatched", "watched", "+first"), warned(1))

	_, err = s.Kubectl(ctx, "delete", "crd", "widgets.example.com")
	s.must(err)
	s.settle(sent.is("hello", "unwatched", "watched", "+first", "-first", "unwatched"), warned(2))
}

// runAgentHere runs a dry run with the chart's account until the test ends, and returns its warnings.
func (s *scene) runAgentHere(sent *tap) *observer.ObservedLogs {
	kubeconfig, err := s.KubeconfigFor(s.t.Context(), rig.Namespace, "plimsoll-agent")
	s.must(err)
	config, err := kubeclient.Load(kubeconfig, "")
	s.must(err)
	clients, err := kinds.NewClients(config)
	s.must(err)
	conn, err := transport.Dial(s.server.Address, transport.Security{}, grpc.WithChainStreamInterceptor(sent.intercept))
	s.must(err)
	core, logs := observer.New(zap.WarnLevel)
	var running sync.WaitGroup
	running.Go(func() {
		defer conn.Close()
		err := agent.Run(s.t.Context(), agent.Config{
			Client: clients.Typed, Dynamic: clients.Dynamic, Conn: conn, Namespace: rig.Namespace, DryRun: true, Logger: zap.New(core),
		})
		if err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(running.Wait)
	return logs
}

// tap notes each hello that an agent sends, and all that it says of storage classes.
type tap struct {
	kind  pb.Kind
	mu    sync.Mutex
	notes []string
}

type tappedStream struct {
	grpc.ClientStream
	tap *tap
}

func (t *tap) intercept(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return tappedStream{stream, t}, err
}

func (s tappedStream) SendMsg(message any) error {
	// The agent's objects are encoded already, and show only once they are decoded.
	var request pb.SyncRequest
	encoded, err := proto.Marshal(message.(proto.Message))
	if err == nil {
		err = proto.Unmarshal(encoded, &request)
	}
	if err != nil {
		return err
	}
	s.tap.note(&request)
	return s.ClientStream.SendMsg(message)
}

func (t *tap) note(request *pb.SyncRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if request.GetHello() != nil {
		t.notes = append(t.notes, "hello")
	}
	for _, delta := range []*pb.Delta{request.GetSnapshotChunk(), request.GetDelta().GetDelta()} {
		for _, key := range delta.GetRemovals() {
			if key.GetKind() == t.kind {
				t.notes = append(t.notes, "-"+key.GetName())
			}
		}
		for _, class := range delta.GetStorageClasses() {
			t.notes = append(t.notes, "+"+class.GetName())
		}
		if slices.Contains(delta.GetUnwatchedKinds(), t.kind) {
			t.notes = append(t.notes, "unwatched")
		}
		if slices.Contains(delta.GetWatchedKinds(), t.kind) {
			t.notes = append(t.notes, "watched")
		}
	}
}

func (t *tap) is(want ...string) condition {
	return func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !slices.Equal(t.notes, want) {
			return fmt.Errorf("the agent has sent %q, want %q", t.notes, want)
		}
		return nil
	}
}
