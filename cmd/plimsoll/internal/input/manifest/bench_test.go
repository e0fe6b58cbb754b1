package manifest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// podList is a List of running pods in kubectl's order of keys.
func podList(pods int) []byte {
	items := make([]string, pods)
	for i := range items {
		items[i] = fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-%[1]d", "namespace": "shop", "uid": "uid-%[1]d",
"creationTimestamp": "2026-01-01T00:00:00Z", "labels": {"app": "web"},
"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true}]},
"spec": {"nodeName": "node-%[2]d", "containers": [{"name": "main", "image": "app", "args": ["- a\n- b\n\nitems:\n---\n"],
"resources": {"requests": {"cpu": "400m", "memory": "1500Mi"}}}]}, "status": {"phase": "Running"}}`, i, i/30)
	}
	return []byte(`{"apiVersion": "v1", "items": [` + strings.Join(items, ",") + `], "kind": "List"}`)
}

func asYAML(t testing.TB, json []byte) []byte {
	t.Helper()
	text, err := yaml.JSONToYAML(json)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func BenchmarkReadDump(b *testing.B) {
	list := podList(10_000)
	for name, text := range map[string][]byte{"json": list, "yaml": asYAML(b, list)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ReadDump([]string{Stdin}, bytes.NewReader(text)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
