package externalgrpc

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	pt "github.com/plimsoll-dev/plimsoll/providers/internal/plugintest"
	"github.com/plimsoll-dev/plimsoll/providers/kit"
)

func TestRepeatedRequestsSendOneDelta(t *testing.T) {
	broken, failed := status.Error(codes.Unavailable, "connection reset"), status.Error(codes.Unknown, "cloud timeout")
	for name, c := range map[string]struct {
		landsAfter time.Duration
		err        error
	}{
		"at once":                    {},
		"behind a cache":             {landsAfter: 40 * time.Second},
		"the answer is lost":         {err: broken},
		"lands after the link broke": {40 * time.Second, broken},
		"lands after an error":       {40 * time.Second, failed},
	} {
		for change, want := range map[string]int32{"grow": 5, "delete": 2} {
			t.Run(change+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					u := newUpstream(3)
					u.landsAfter, u.writeErr = c.landsAfter, c.err
					service, growth, deletion := u.service(), pt.Growth("a", 3, 5), pt.Deletion("a", "cloud://1")
					var last error
					for range 11 {
						if change == "grow" {
							_, last = service.Grow(t.Context(), growth)
						} else {
							_, last = service.DeleteInstances(t.Context(), deletion)
						}
						time.Sleep(5 * time.Second)
					}
					time.Sleep(time.Minute)
					if u.size() != want || last != nil {
						t.Errorf("the target is %d, want %d; the last answer was %v", u.size(), want, last)
					}
				})
			})
		}
	}
}

func TestAListingShowsAChangeThatThePluginDoesNotYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUpstream(3)
		u.landsAfter = time.Minute
		service := u.service()
		if got := pt.Delete(t, service, pt.Deletion("a", "cloud://0", "cloud://1")); got != "DELETED DELETED" {
			t.Fatal(got)
		}
		for range 2 {
			if g := pt.List(t, service)[0]; g.GetTargetSize() != 1 || g.GetInstances()[1].GetState() != providerv1.InstanceState_INSTANCE_STATE_DELETING {
				t.Errorf("group = %v", g)
			}
			time.Sleep(10 * time.Minute)
		}
	})
}

func TestARefusalIsReportedAndLaterGrowthsGoThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUpstream(0)
		u.landsAfter, u.writeErr = -1, status.Error(codes.Unknown, "no stock")
		service := u.service()
		_, err := service.Grow(t.Context(), pt.Growth("a", 0, 1))
		pt.WantCode(t, err, codes.ResourceExhausted)
		u.landsAfter, u.writeErr = 0, nil
		time.Sleep(5 * time.Minute)
		_, err = service.Grow(t.Context(), pt.Growth("a", 0, 1))
		if err != nil || u.size() != 1 {
			t.Errorf("got %v and a target of %d", err, u.size())
		}
	})
}

func TestARestartedAdapterWaitsForItsEarlierCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUpstream(0)
		u.landsAfter = 10 * time.Second
		request := pt.Growth("a", 0, 2)
		_, err := u.service().Grow(t.Context(), request)
		pt.Must(t, err)
		restarted := kit.NewService(newAdapter(u, time.Second, 15*time.Second))
		for _, want := range []codes.Code{codes.Unavailable, codes.OK} {
			_, err = restarted.Grow(t.Context(), request)
			pt.WantCode(t, err, want)
			time.Sleep(15 * time.Second)
		}
		if u.size() != 2 {
			t.Errorf("the target is %d", u.size())
		}
	})
}

func TestPlaceholdersGoTogetherAndTheirNamesMayReturn(t *testing.T) {
	u := newUpstream(2)
	u.ids = []string{"i-placeholder-a-0", "i-placeholder-a-1"}
	service := u.service()
	if got := pt.Delete(t, service, pt.Deletion("a", u.ids...)); got != "DELETED DELETED" || u.calls["NodeGroupDeleteNodes"] != 1 {
		t.Errorf("got %s after %v", got, u.calls)
	}
	if state := pt.List(t, service)[0].GetInstances()[0].GetState(); state != providerv1.InstanceState_INSTANCE_STATE_CREATING {
		t.Errorf("state = %v", state)
	}
}

func TestADeletionCarriesTheNodesIdentity(t *testing.T) {
	u := newUpstream(2)
	a := newAdapter(u, time.Second, 0)
	a.cluster = fake.NewSimpleClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-0", Labels: map[string]string{"id": "7"}},
		Spec:       corev1.NodeSpec{ProviderID: "cloud://0"},
	})
	pt.Delete(t, kit.NewService(a), pt.Deletion("a", u.ids...))
	if len(u.deleted) != 2 || u.deleted[0].GetName() != "node-0" || u.deleted[0].GetLabels()["id"] != "7" || u.deleted[1].GetName() != "cloud://1" {
		t.Errorf("the plugin got %v", u.deleted)
	}
}
