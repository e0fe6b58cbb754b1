package simcluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// apiServer answers a client's HTTP requests in the client's own goroutine.
type apiServer struct {
	cluster *Cluster
	actor   string
}

// request is a parsed API request.
type request struct {
	kind                         kind
	namespace, name, subresource string
	labels                       labels.Selector
	fields                       fields.Selector
	query                        url.Values
	contentType                  string
	body                         []byte
}

// RoundTrip implements http.RoundTripper.
func (a *apiServer) RoundTrip(httpRequest *http.Request) (*http.Response, error) {
	r, err := parseRequest(httpRequest)
	if ended := httpRequest.Context().Err(); ended != nil {
		return nil, ended
	}
	if err != nil {
		return respond(nil, err)
	}
	if r.query.Get("watch") == "true" {
		stream, err := a.cluster.watch(httpRequest.Context(), r)
		if err != nil {
			return respond(nil, err)
		}
		return response(http.StatusOK, runtime.ContentTypeProtobuf+";stream=watch", stream), nil
	}
	var result runtime.Object
	a.cluster.With(func(s *Store) {
		s.actor = a.actor
		result, err = s.serve(httpRequest.Method, r)
		s.actor = ""
	})
	return respond(result, err)
}

func (s *Store) serve(method string, r *request) (runtime.Object, error) {
	switch {
	case r.query.Has("dryRun"):
		return nil, apierrors.NewBadRequest("dry runs are not simulated")
	case method == http.MethodGet && r.name == "":
		return s.list(r)
	case method == http.MethodPost && r.name == "":
		return s.create(r)
	}
	stored := s.get(r.kind.pointer, r.namespace, r.name)
	if stored == nil {
		return nil, apierrors.NewNotFound(r.kind.resource.GroupResource(), r.name)
	}
	if pod, ok := stored.(*corev1.Pod); ok && method == http.MethodPost && r.subresource == "eviction" {
		return success(), s.evict(r, pod)
	}
	if r.subresource == "" || r.subresource == "status" {
		switch method {
		case http.MethodGet:
			return stored, nil
		case http.MethodPut:
			return s.update(r, stored)
		case http.MethodPatch:
			return s.patch(r, stored)
		case http.MethodDelete:
			return success(), s.delete(r, stored)
		}
	}
	return nil, apierrors.NewMethodNotSupported(r.kind.resource.GroupResource(), method+" "+r.subresource)
}

// list answers in one page whatever the limit, as the API allows.
func (s *Store) list(r *request) (runtime.Object, error) {
	gvk := r.kind.gvk.GroupVersion().WithKind(r.kind.gvk.Kind + "List")
	list, err := scheme.Scheme.New(gvk)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", gvk.Kind, err)
	}
	var items []runtime.Object
	for _, object := range s.all(r.kind.pointer) {
		if r.selects(object) {
			items = append(items, object)
		}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list, errors.Join(meta.SetList(list, items), meta.NewAccessor().SetResourceVersion(list, strconv.Itoa(s.revision)))
}

func parseRequest(httpRequest *http.Request) (*request, error) {
	r := &request{query: httpRequest.URL.Query(), contentType: httpRequest.Header.Get("Content-Type")}
	if httpRequest.Body != nil {
		body, err := io.ReadAll(httpRequest.Body)
		if err := errors.Join(err, httpRequest.Body.Close()); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		r.body = body
	}
	if !r.parsePath(httpRequest.URL.Path) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "path"}, httpRequest.URL.Path)
	}
	var labelsErr, fieldsErr error
	r.labels, labelsErr = labels.Parse(r.query.Get("labelSelector"))
	r.fields, fieldsErr = fields.ParseSelector(r.query.Get("fieldSelector"))
	if err := errors.Join(labelsErr, fieldsErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range r.fields.Requirements() {
		if !fieldsOf(r.kind.empty()).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return r, nil
}

// parsePath reads /api/VERSION or /apis/GROUP/VERSION, then
// [/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func (r *request) parsePath(path string) (known bool) {
	parts := strings.Split(strings.Replace(path, "/api/", "/apis//", 1), "/")
	if len(parts) < 5 {
		return false
	}
	version, parts := schema.GroupVersion{Group: parts[2], Version: parts[3]}, parts[4:]
	if len(parts) > 2 && parts[0] == "namespaces" {
		r.namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.name, r.subresource = parts[1], parts[2]
	r.kind, known = kinds().byResource[version.WithResource(parts[0])]
	return known
}

func (r *request) selects(object Object) bool {
	return object != nil &&
		(r.namespace == "" || r.namespace == object.GetNamespace()) &&
		r.labels.Matches(labels.Set(object.GetLabels())) &&
		(r.fields.Empty() || r.fields.Matches(fieldsOf(object)))
}

func fieldsOf(object Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	if pod, ok := object.(*corev1.Pod); ok {
		set["spec.nodeName"], set["status.phase"] = pod.Spec.NodeName, string(pod.Status.Phase)
	}
	return set
}

func (r *request) decode(into runtime.Object) error {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, into)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if decoded != into {
		return apierrors.NewBadRequest(fmt.Sprintf("got a %T, want a %T", decoded, into))
	}
	return nil
}

func encode(object runtime.Object) ([]byte, error) {
	data, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
	if err != nil {
		return nil, fmt.Errorf("encode a %T: %w", object, err)
	}
	return data, nil
}

func success() *metav1.Status {
	return &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}
}

func respond(result runtime.Object, failure error) (*http.Response, error) {
	code := http.StatusOK
	if failure != nil {
		refusal := apierrors.NewInternalError(failure)
		errors.As(failure, &refusal)
		refusal.ErrStatus.TypeMeta = success().TypeMeta
		result, code = &refusal.ErrStatus, int(refusal.ErrStatus.Code)
	}
	data, err := encode(result)
	if err != nil {
		return nil, err
	}
	return response(code, runtime.ContentTypeProtobuf, io.NopCloser(bytes.NewReader(data))), nil
}

func response(code int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1}
}
