package report

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// forgetAfter is how long a fault has to be gone to be news again. One in a document shows only
	// in the rounds that read it.
	forgetAfter = 24 * time.Hour
	// maxRemembered is far more than one plan lists.
	maxRemembered = 10_000
)

// setAside gives each object one event for each fault, however many rounds it lasts.
func (a *Announcer) setAside(all []*pb.SetAside) {
	now := time.Now()
	if a.told == nil {
		a.told = map[string]time.Time{}
	}
	for _, one := range all {
		key, uid := one.GetObject(), one.GetUid()
		kind := kinds.ByID(key.GetKind())
		if kind == nil {
			continue
		}
		if uid == "" && kind.ID == pb.Kind_KIND_POD {
			uid = a.Pod(key.GetNamespace(), key.GetName()).GetUid()
		}
		object := reference(kind.Name, key.GetNamespace(), key.GetName(), uid)
		object.APIVersion = kind.Resource.GroupVersion().String()
		// The next leader gives its event the same name, and the API server keeps only the first.
		sum := sha256.Sum256([]byte(strings.Join([]string{kind.Name, key.GetNamespace(), key.GetName(), uid, one.GetDetail()}, "\n")))
		name := fmt.Sprintf("%s.%x", component, sum[:16])
		if _, told := a.told[name]; told || a.Events.named(name, object, corev1.EventTypeWarning, "SetAside", one.GetDetail()) {
			a.told[name] = now
		}
	}
	crowded := len(a.told) > maxRemembered
	maps.DeleteFunc(a.told, func(_ string, seen time.Time) bool { return now.Sub(seen) > forgetAfter || crowded && seen.Before(now) })
}
