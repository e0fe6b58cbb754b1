// Package layout holds the main module to the import table in CONTRIBUTING.md, and keeps unbounded parsers out of it.
package layout

// row says what the packages in a folder may import. Test files may import anything.
//
// A pattern is an import path or a folder of this module. It covers what is below it, and * is any one name.
type row struct {
	// folder covers the packages that no later row covers.
	folder string
	// uses are the other folders that the packages may import.
	uses []string
	// libraries are the other modules that they may import. Nil allows any.
	libraries []string
	// never is what they may not reach, even through other packages of this module.
	never []string
	// programs allows main packages, and exact keeps the row from covering the folders below its own.
	programs, exact bool
}

const anything = "*"

var table = []row{
	{folder: "proto", libraries: []string{"google.golang.org"}},

	{
		folder: "decision",
		uses:   []string{"proto", "internal/contract", "internal/files/options", "internal/files/yamltree", "internal/kube"},
		never:  []string{"k8s.io/client-go", "k8s.io/klog", "go.uber.org/zap", "github.com/prometheus"},
	},
	{folder: "decision/settings", libraries: []string{}},
	{
		folder: "server",
		uses:   []string{"proto", "decision", "internal/contract", "internal/files", "internal/kube", "internal/process"},
		never:  []string{"k8s.io/client-go"},
	},
	{
		folder: "clients",
		uses:   []string{"proto", "internal/contract", "internal/kube", "internal/process"},
		never:  []string{"decision"},
	},

	// Plugins share code through the kit and providers/internal. None imports another, or its SDK would come along.
	{folder: "providers/*", uses: forProviders, never: []string{"decision"}},
	{folder: "providers/kit", uses: forProviders, never: []string{"decision", "k8s.io/client-go", "github.com/aws"}},
	{
		folder: "providers/internal",
		uses:   append([]string{"providers/conformance"}, forProviders...),
		never:  []string{"decision"},
	},

	{folder: "internal/contract", uses: []string{"proto"}},
	{folder: "internal/kube", uses: []string{"proto", "internal/contract"}},
	{folder: "internal/files", uses: []string{"proto", "decision/settings", "internal/contract", "internal/kube"}},
	{folder: "internal/process"},
	{folder: "internal/sim", uses: foundations},
	{folder: "internal/testing", uses: append([]string{"internal/sim"}, foundations...)},

	// A main package is wiring. It reads flags and starts parts, and handles no Kubernetes object or message.
	{folder: "cmd/*", programs: true, exact: true, uses: []string{"providers"}, libraries: []string{}},
	{
		folder: "cmd/plimsoll", programs: true, exact: true,
		uses: []string{
			"cmd/plimsoll/internal", "proto", "decision", "server", "clients", "providers/conformance",
			"internal/contract", "internal/files", "internal/process",
			"internal/kube/holdclient", "internal/kube/keys", "internal/kube/kinds", "internal/kube/kubeclient",
		},
		libraries: []string{
			"github.com/spf13", "github.com/go-logr", "go.uber.org/zap", "golang.org/x/sync", "google.golang.org/grpc",
			"k8s.io/apimachinery", "k8s.io/client-go", "k8s.io/klog",
		},
	},
	{
		folder: "cmd/plimsoll/internal",
		uses:   append([]string{"decision", "server", "clients", "providers/kit", "internal/sim"}, foundations...),
		never:  []string{"github.com/aws"},
	},

	{folder: "test", programs: true, uses: []string{anything}},
}

var (
	foundations = []string{
		"proto", "decision/settings", "internal/contract", "internal/files", "internal/kube", "internal/process",
	}
	forProviders = []string{
		"proto", "providers/kit", "providers/internal",
		"internal/contract", "internal/files", "internal/kube", "internal/process", "internal/sim",
	}
)
