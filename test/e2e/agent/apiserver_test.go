//go:build e2e

package agent_test

import (
	"bufio"
	_ "embed"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

const podsPerNode = 30

var (
	//go:embed testdata/pod.yaml
	podYAML []byte
	//go:embed testdata/node.yaml
	nodeYAML []byte
)

// largeCluster is an API server that makes its nodes and pods as it sends them. A real one with
// this many would need several times the memory and time of what is being measured.
type largeCluster struct {
	// streams says whether it offers streamed lists, as newer API servers do. If not, it pages.
	streams bool
	nodes   int
	written *written
	pod     corev1.Pod
	node    corev1.Node
	codec   *protobuf.Serializer
}

func newLargeCluster(nodes int, streams bool) (*largeCluster, error) {
	c := &largeCluster{streams: streams, nodes: nodes, written: newWritten(), codec: protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)}
	if err := yaml.UnmarshalStrict(podYAML, &c.pod); err != nil {
		return nil, err
	}
	if err := yaml.UnmarshalStrict(nodeYAML, &c.node); err != nil {
		return nil, err
	}
	// The API server's records of who set which field are about as long as the object's own text.
	for object, text := range map[metav1.Object][]byte{&c.pod: podYAML, &c.node: nodeYAML} {
		fields, err := yaml.YAMLToJSON(text)
		if err != nil {
			return nil, err
		}
		object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(fields))}})
	}
	return c, nil
}

func nodeName(i int) string {
	return fmt.Sprintf("ip-10-20-%d-%d.eu-west-1.compute.internal", i/250, i%250)
}

func (c *largeCluster) newNode(i int) runtime.Object {
	node := c.node.DeepCopy()
	node.Name, node.UID = nodeName(i), types.UID(fmt.Sprintf("%036d", i))
	node.Labels[corev1.LabelHostname], node.Spec.ProviderID = node.Name, fmt.Sprintf("aws:///eu-west-1a/i-%017x", i)
	for image := range 30 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example.com/team/image@sha256:%064d", image)}})
	}
	return node
}

// newPod makes Deployments of 50 pods, 30 to a namespace.
func (c *largeCluster) newPod(i int) runtime.Object {
	pod, app := c.pod, fmt.Sprint("checkout-", i/50)
	pod.ObjectMeta = *c.pod.ObjectMeta.DeepCopy()
	pod.Namespace, pod.Name, pod.UID = fmt.Sprint("team-", i/1500), fmt.Sprintf("%s-7d9f8b6c5d-%05d", app, i%50), types.UID(fmt.Sprintf("%036d", i))
	pod.Labels["app.kubernetes.io/instance"], pod.OwnerReferences[0].Name, pod.Spec.NodeName = app, app+"-7d9f8b6c5d", nodeName(i%c.nodes)
	return &pod
}

func kindOf(resource string) schema.GroupVersionKind {
	for kind := range scheme.Scheme.AllKnownTypes() {
		if plural, _ := meta.UnsafeGuessKindToResource(kind); kind.Version == "v1" && plural.Resource == resource {
			return kind
		}
	}
	return schema.GroupVersionKind{}
}

func (c *largeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind, query := kindOf(path.Base(r.URL.Path)), r.URL.Query()
	var (
		count  int
		object func(int) runtime.Object
		err    error
	)
	switch kind.Kind {
	case "Node":
		count, object = c.nodes, c.newNode
	case "Pod":
		count, object = c.nodes*podsPerNode, c.newPod
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	switch initial := query.Get("sendInitialEvents") == "true"; {
	case r.Method != http.MethodGet || kind.Empty():
		code, answer := c.written.serve(r)
		w.WriteHeader(code)
		err = c.codec.Encode(answer, w)
	case query.Get("watch") != "true":
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		err = c.page(w, kind, from, min(from+limit, count), count, object)
	case initial && !c.streams:
		w.WriteHeader(http.StatusUnprocessableEntity)
	default:
		if initial {
			err = c.stream(w, kind, count, object)
		}
		if err == nil {
			err = c.idle(w, r, kind)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (c *largeCluster) page(w io.Writer, kind schema.GroupVersionKind, from, to, count int, object func(int) runtime.Object) error {
	kind.Kind += "List"
	list, err := scheme.Scheme.New(kind)
	if err != nil {
		return err
	}
	var items []runtime.Object
	for i := from; i < to; i++ {
		items = append(items, object(i))
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	list.(metav1.ListInterface).SetResourceVersion(c.written.version())
	if to < count {
		list.(metav1.ListInterface).SetContinue(strconv.Itoa(to))
	}
	return c.codec.Encode(list, w)
}

func (c *largeCluster) stream(w io.Writer, kind schema.GroupVersionKind, count int, object func(int) runtime.Object) error {
	out := bufio.NewWriterSize(w, 1<<20)
	for i := range count {
		if err := c.send(out, "ADDED", kind, object(i)); err != nil {
			return err
		}
	}
	if err := c.bookmark(out, kind, map[string]string{metav1.InitialEventsAnnotationKey: "true"}); err != nil {
		return err
	}
	return out.Flush()
}

// idle holds a watch open, and sends a bookmark two seconds before its timeout as a real server does.
func (c *largeCluster) idle(w http.ResponseWriter, r *http.Request, kind schema.GroupVersionKind) error {
	seconds, err := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	if err != nil {
		return err
	}
	pause := func(seconds int) bool {
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
			return false
		case <-time.After(time.Duration(seconds) * time.Second):
			return true
		}
	}
	if pause(seconds - 2) {
		err = c.bookmark(w, kind, nil)
		pause(2)
	}
	return err
}

func (c *largeCluster) bookmark(w io.Writer, kind schema.GroupVersionKind, annotations map[string]string) error {
	mark, err := scheme.Scheme.New(kind)
	if err != nil {
		return err
	}
	mark.(metav1.Object).SetResourceVersion(c.written.version())
	mark.(metav1.Object).SetAnnotations(annotations)
	return c.send(w, "BOOKMARK", kind, mark)
}

func (c *largeCluster) send(w io.Writer, event string, kind schema.GroupVersionKind, object runtime.Object) error {
	object.GetObjectKind().SetGroupVersionKind(kind)
	raw, err := runtime.Encode(c.codec, object)
	if err != nil {
		return err
	}
	frame, err := (&metav1.WatchEvent{Type: event, Object: runtime.RawExtension{Raw: raw}}).Marshal()
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
