package yunikorn

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
)

const tree = `
  {name: root, submitacl: "*", queues: [
    {name: ETL, resources: {guaranteed: {vcore: 1}, max: {vcore: 8, memory: 16Gi, nvidia.com/gpu: 0}}},
    {name: team, parent: true, childtemplate: {resources: {max: {vcore: 2}}}, queues: [{name: a}, {name: deep, parent: true}]}]}`

func file(queues, rules string) string {
	return fmt.Sprintf("partitions: [{name: default, queues: [%s], placementrules: [%s]}]", queues, rules)
}

func withMax(amounts string) string { return file("{name: a, resources: {max: {"+amounts+"}}}", "") }

func parse(t *testing.T, text string) *Config {
	t.Helper()
	config, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestTheFileAndItsConfigMapReadAlike(t *testing.T) {
	for _, text := range []string{file(tree, ""), "{kind: ConfigMap, metadata: {name: x}, data: {queues.yaml: " + strconv.Quote(file(tree, "")) + "}}"} {
		config := parse(t, text)
		want := []limit{{memory, 16 << 30}, {"nvidia.com/gpu", 0}, {vcore, 8000}}
		if got := config.queues["root.etl"].max; !slices.Equal(got, want) || len(config.Warnings) > 0 {
			t.Errorf("got %v, with the warnings %q", got, config.Warnings)
		}
		if got := config.queues["root.team.deep"].childMax; !slices.Equal(got, []limit{{vcore, 2000}}) {
			t.Errorf("the inherited template is %v", got)
		}
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{
		"vcore: 8": 8000, "vcore: 1500m": 1500, "vcore: 1k": 1e6, "vcore: '010'": 10_000, "vcore: 9E": math.MaxInt64,
		"memory: 2G": 2e9, "memory: 2 Gi": 2 << 30, "memory: 99Ei": math.MaxInt64, "pods: 3": 3,
	} {
		if got := parse(t, withMax(text)).queues["root.a"].max[0].max; got != want {
			t.Errorf("%s is %d, want %d", text, got, want)
		}
	}
}

// faulty are files, by what their error must say.
var faulty = map[string]string{
	"not valid YAML":                          "partitions: [",
	"a Markdown fence":                        "```yaml\npartitions: []\n```",
	"a no-break space":                        "partitions:\u00a0x\nchecksum: y",
	"indented with a tab":                     "partitions:\n\t- name: default",
	"no partitions":                           "# nothing",
	"line 1: partitions: must be a list":      "partitions: {name: default}",
	"none of its partitions is named default": "partitions: [{name: a}, {name: b}]",
	"no key queues.yaml":                      "kind: ConfigMap",
	"a second document":                       file(tree, "") + "\n---\n" + file(tree, ""),
	"queues.yaml: line 1: partitions: must":   "{kind: ConfigMap, data: {queues.yaml: 'partitions: 3'}}",
	"in a cycle of aliases":                   file("&q {name: a, queues: [*q]}", ""),
	`parent: "maybe" is not true or false`:    file("{name: a, parent: maybe}", ""),
	"no queues":                               file("", ""),
	"two children named A":                    file("{name: a}, {name: A}", ""),
	`name "a.b" must be`:                      file("{name: a.b}", ""),
	`root.a: its max of vcore is "1.5"`:       withMax("vcore: 1.5"),
	`vcore is "-1"`:                           withMax("vcore: -1"),
	`memory is "16GB"`:                        withMax("memory: 16GB"),
	`memory is "500m"`:                        withMax("memory: 500m"),
	`memory is ""`:                            withMax("memory: null"),
	`placementrules[0]: its name is "group"`:  file(tree, "{name: group}"),
	"[0].parent: a tag rule needs a value":    file(tree, "{name: provided, parent: {name: tag}}"),
	`"a b" is no queue's name`:                file(tree, "{name: fixed, value: a b}"),
}

func TestFaultsAreNamed(t *testing.T) {
	for want, text := range faulty {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestALimitThatDoesNotHoldGetsAWarning(t *testing.T) {
	for want, text := range map[string]string{
		`root.a: resources: the key "maximum"`: file("{name: a, resources: {maximum: {vcore: 1}}}", ""),
		`the key "placementRules"`:             strings.Replace(file(tree, ""), "placementrules", "placementRules", 1),
		"root: its max is ignored":             file("{name: root, resources: {max: {vcore: 1}}}", ""),
		"max of cpu limits nothing":            withMax("cpu: 8"),
		"all zeros":                            withMax("vcore: 0"),
		"only 4096 bytes":                      withMax("memory: 4096"),
	} {
		if got := parse(t, text).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("got %q, want one warning with %q", got, want)
		}
	}
}

func TestPlacement(t *testing.T) {
	const byNamespace, thenETL = "{name: tag, value: Namespace, create: true", ", {name: fixed, value: etl}"
	for _, c := range []struct{ rules, request, want string }{
		{"", "root.ETL", "root.etl"},
		{"", "etl", "root.etl"},
		{"", "ROOT.etl", "root.etl"},
		{"", "root.team", "no placement rule"},
		{"", "root.new", "no placement rule"},
		{"", "", "names no queue"},
		{"", "root..a", "no queue's name"},
		{"{name: provided, create: true}", "root.team.x.y", "root.team.x.y"},
		{"{name: provided, create: true}", "a.b", "root.a_dot_b"},
		{"{name: provided, create: true}", "ROOT.etl", "root.root_dot_etl"},
		{"{name: provided, create: true}", "root.etl.x", "below root.etl, which is no parent"},
		{"{name: Provided, parent: {name: fixed, value: team}}", "A", "root.team.a"},
		{"{name: provided, parent: {name: fixed, value: team}}", "root.etl", "root.etl"},
		{"{name: provided}" + thenETL, "root.team", "root.etl"},
		{byNamespace + "}", "root.etl", "root.dev"},
		{byNamespace + ", parent: {name: tag, value: namespace.parentqueue}}", "", "root.team.dev"},
		{byNamespace + ", parent: {name: fixed, value: absent}}" + thenETL, "", "root.etl"},
		{"{name: tag, value: namespace}" + thenETL, "", "root.etl"},
		{"{name: tag, value: other, create: true}" + thenETL, "", "root.etl"},
		{"{name: fixed, value: ROOT.Team.A}", "root.etl", "root.team.a"},
		{"{name: provided}, {name: user}", "root.etl", "root.etl"},
		{"{name: user}, {name: provided}", "root.etl", "depends on the user"},
		{"{name: provided, filter: {groups: [admins]}}" + thenETL, "root.team.a", "depends on the user"},
		{"{name: provided, filter: {groups: [admins]}}" + thenETL, "", "root.etl"},
		{"{name: provided, filter: {type: deny}}" + thenETL, "root.team.a", "root.etl"},
	} {
		got, err := parse(t, file(tree, c.rules)).place(submission{namespace: "dev", request: c.request, parentQueue: "root.team"})
		if err == nil && got != c.want || err != nil && (strings.HasPrefix(c.want, "root.") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("by the rules [%s], %q goes to %q, %v; want %s", c.rules, c.request, got, err, c.want)
		}
	}
}

func TestNamespaceQuotasAreInKubernetesUnits(t *testing.T) {
	for text, want := range map[string]string{
		`{"cpu": "1.5", "memory": "1e3"}`: "[{vcore 1500} {memory 1000}] <nil>",
		`{"cpu": "0"}`:                    "[] <nil>",
		``:                                "[{vcore 7000}] <nil>",
		`{"cpu": "-1"}`:                   `[] cpu is "-1"`,
		`{"cpu": "1e999999999"}`:          `[] cpu is "1e999999999"`,
	} {
		got := fmt.Sprintln(namespaceMax(map[string]string{keys.YuniKornNamespaceQuota: text, keys.YuniKornNamespaceCPU: "7"}))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestSumsSaturate(t *testing.T) {
	if got := plus(1, 1<<60, 16); got != math.MaxInt64 {
		t.Errorf("got %d", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(file(tree, "{name: provided, create: true, parent: {name: tag, value: namespace.parentqueue}}, {name: user}"), "x", "team")
	for _, text := range faulty {
		f.Add(text, "root.team.a", "")
	}
	f.Fuzz(func(t *testing.T, text, request, parentQueue string) {
		stall.Limit(t)
		config, err := Parse(text)
		if err != nil {
			return
		}
		path, err := config.place(submission{namespace: "dev", request: request, parentQueue: parentQueue})
		if err != nil {
			return
		}
		if known := config.queues[path]; !strings.HasPrefix(path, "root.") || path != strings.ToLower(path) || known != nil && known.parent {
			t.Fatalf("%q takes no applications", path)
		}
		for _, account := range (&Admission{queues: map[string]*queue{}}).queueNamed(config, path).limits {
			if account.max < 0 {
				t.Fatalf("%s has the limit %v", path, account)
			}
		}
	})
}

func FuzzAnnotations(f *testing.F) {
	f.Add(`{"cpu": "1.5", "memory": "2Gi"}`)
	f.Add(`[{"name": "workers", "minMember": 4, "minResource": {"cpu": 1, "memory": "1e3"}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		stall.Limit(t)
		limits, _ := namespaceMax(map[string]string{keys.YuniKornNamespaceQuota: text})
		if slices.ContainsFunc(limits, func(l limit) bool { return l.max < 0 }) {
			t.Fatalf("the limits are %v", limits)
		}
		groups, _ := parseTaskGroups(text)
		for name, g := range groups {
			if g.size < 1 || g.each.GetMilliCpu() < 0 || g.each.GetMemory() < 0 {
				t.Fatalf("task group %q is %d of %v", name, g.size, g.each)
			}
		}
	})
}

func TestAShortFileCannotStandForAHugeOne(t *testing.T) {
	stall.Limit(t)
	numbered := func(format string, count int) string {
		var all []string
		for i := range count {
			all = append(all, fmt.Sprintf(format, i))
		}
		return strings.Join(all, ", ")
	}
	leaves := "{name: first, queues: &leaves [" + numbered("{name: q%d}", 200) + "]}, "
	for want, text := range map[string]string{
		"more than 20000 queues":        file(leaves+numbered("{name: p%d, queues: *leaves}", 200), ""),
		"longer than 1024 bytes":        file(strings.Repeat("{name: "+strings.Repeat("x", 64)+", queues: [", 20)+strings.Repeat("]}", 20), ""),
		"more than 100 placement rules": file(tree, "&r {name: user}"+strings.Repeat(", *r", 100)),
		"more than 64 resources":        withMax(numbered("r%d: 1", 65)),
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
	if config := parse(t, file("{name: a, "+numbered("k%d: 1", 1000)+"}", "")); len(config.Warnings) != maxRemarks {
		t.Errorf("%d warnings", len(config.Warnings))
	}
	if _, err := namespaceMax(map[string]string{keys.YuniKornNamespaceQuota: "{" + numbered(`"r%d": "1"`, 65) + "}"}); err == nil {
		t.Error("a quota of 65 resources was read")
	}
}
