package report

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-dev/plimsoll/internal/contract/statusrows"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The room for groups in each of the status's two forms. Together they leave a tenth of a ConfigMap's
// 1 MiB for the rest.
const yamlRoom, jsonRoom = 460 << 10, 460 << 10

// encode returns the status in Cluster Autoscaler's form and in Plimsoll's, each with as many groups as fit.
func (h *history) encode(status *pb.Status, now time.Time) (asYAML, asJSON []byte, err error) {
	asYAML, err = yaml.Marshal(h.document(statusrows.Fit(status, nil, yamlRoom, yamlSize), now))
	if err == nil {
		asJSON, err = protojson.Marshal(statusrows.Fit(status, nil, jsonRoom, jsonSize))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("encoding the status: %w", err)
	}
	return asYAML, asJSON, nil
}

// yamlSize is an upper bound, since YAML is too slow to write twice.
func yamlSize(g *pb.GroupStatus) int {
	// fixed covers the keys, times and numbers.
	const fixed = 800
	size := fixed
	for _, text := range []string{g.GetName(), g.GetBackoffCode(), cut(g.GetBackoffMessage(), maxBackoffMessage)} {
		for _, b := range []byte(text) {
			// Any but a plain character may be escaped, or start an indented line.
			if size++; b <= ' ' || b > '~' || b == '"' || b == '\'' || b == '\\' {
				size += 12
			}
		}
	}
	return size
}

func jsonSize(g *pb.GroupStatus) int {
	// An error comes again when the whole is written.
	text, _ := protojson.Marshal(g)
	return len(text) + len(", ")
}
