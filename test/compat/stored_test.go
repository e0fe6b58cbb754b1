package compat

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

var (
	// Any release may write a file again in its own name and format, and each leader raises the ledger's counters.
	ofTheWriter = regexp.MustCompile(`^\.(writtenBy|format)$`)
	ofTheLeader = regexp.MustCompile(`^\.(epoch|revision)$`)
)

func TestStoredFilesUseEveryField(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		snapshot := parseJSON(r.read("snapshot.json")).(map[string]any)
		inUse := func(text []byte, today proto.Message) {
			message := r.message(today)
			check(protojson.Unmarshal(text, message))
			report(t, unusedIn(message))
		}
		inUse(r.read("ledger.json"), &pb.Ledger{})
		for key, part := range snapshotParts {
			inUse(must(json.Marshal(snapshot[key])), part)
		}
		defaults := r.facts(t, "configuration.txt")
		other := defaultsOf("default ", parseJSON(r.read("snapshot-other.json")).(map[string]any)["settings"])
		for name, value := range defaultsOf("default ", snapshot["settings"]) {
			if defaults[name] == value && defaults[name] == other[name] {
				t.Errorf("%s is not in use: give it another value in every-setting.yaml", name)
			}
		}
	})
}

var snapshotParts = map[string]proto.Message{"groups": &pb.Groups{}, "ledger": &pb.Ledger{}, "cluster": &pb.Delta{}}

func TestSnapshotOpensWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, file := range []string{"snapshot.json", "snapshot-other.json"} {
			written := valuesOf("", parseJSON(r.read(file))).without(ofTheWriter)
			report(t, written.brokenBy(valuesOf("", today().snapshot(t, r, "-f", r.path(file)))))
		}
	})
}

func TestLedgerOpensWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		written, stored := valuesOf("", parseJSON(r.read("ledger.json"))), r.path("ledger-configmap.json")
		t.Run("read by the command line", func(t *testing.T) {
			report(t, written.brokenBy(valuesOf("", today().readLedger(t, r, stored))))
		})
		t.Run("taken over by the agent", func(t *testing.T) {
			again := today().takeOver(t, r.read("ledger-configmap.json"))
			opened := today().readLedger(t, r, writeFile(t.TempDir()+"/again.json", again))
			report(t, written.without(ofTheLeader).brokenBy(valuesOf("", opened)))
		})
	})
}

func (tr *tree) readLedger(t *testing.T, r release, configMap string) any {
	return tr.snapshot(t, r, "-f", "cluster.yaml", "-f", configMap)["ledger"]
}

// takeOver starts an agent, with no server, on a cluster that holds the ledger's ConfigMap, if one is given. It
// returns the ConfigMap as the agent first writes it, to raise the epoch.
func (tr *tree) takeOver(t *testing.T, configMap []byte) []byte {
	var first *corev1.ConfigMap
	cluster := simcluster.New(simcluster.Options{Observe: func(_ *simcluster.Store, change simcluster.Change) {
		written, ok := change.New.(*corev1.ConfigMap)
		if ok && first == nil && change.Actor == agentActor && written.Name == ledger.DefaultName {
			first = written
		}
	}})
	load(cluster, configMap)
	p := newPrograms(t, cluster)
	p.start("agent", tr, "plimsoll", "agent", p.kubeconfig(agentActor), "--server="+p.nowhere())
	p.waitFor(func(*simcluster.Store) error {
		if first == nil {
			return errors.New("the agent has not written the ledger")
		}
		return nil
	})
	return indented(first)
}

// recordStored has the release write a snapshot and a ledger again, from seeds in which every field is set.
func recordStored(t *testing.T, tr *tree, r release) {
	r.write("snapshot-other.json", tr.plimsoll(t, r, "snapshot", "-f", "cluster.yaml", "--config", "other-settings.yaml"))
	seed := tr.snapshot(t, r, "-f", "cluster.yaml", "--config", "every-setting.yaml")
	for key, part := range snapshotParts {
		seed[key] = r.seen(filled(r.message(part)))
	}
	// The release says which format of ledger is its own, by creating one.
	fresh := writeFile(t.TempDir()+"/fresh.json", tr.takeOver(t, nil))
	seed["ledger"].(map[string]any)["format"] = tr.readLedger(t, r, fresh).(map[string]any)["format"]
	r.write("snapshot.json", tr.plimsoll(t, r, "snapshot", "-f", writeFile(t.TempDir()+"/seed.json", indented(seed))))

	configMap := &corev1.ConfigMap{}
	check(json.Unmarshal(must(os.ReadFile(fresh)), configMap))
	configMap.BinaryData[ledger.Key] = must(ledger.Encode(receive(r, indented(seed["ledger"]), &pb.Ledger{})))
	r.write("ledger-configmap.json", tr.takeOver(t, indented(configMap)))
	r.write("ledger.json", indented(tr.readLedger(t, r, r.path("ledger-configmap.json"))))
}

func indented(value any) []byte { return append(must(json.MarshalIndent(value, "", " ")), '\n') }

func TestAnUnusedFieldIsNoticed(t *testing.T) {
	full := filled(&pb.Ledger{})
	wantBroken(t, unusedIn(full), "")
	full.Groups[0].Backoff.Code, full.Removals = "", full.Removals[1:]
	wantBroken(t, unusedIn(full), "Backoff.code is not in use")
	wantBroken(t, unusedIn(full), "REMOVAL_PHASE_DRAINED is not in use")
}
