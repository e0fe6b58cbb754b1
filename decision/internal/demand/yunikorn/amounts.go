package yunikorn

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Resources go by YuniKorn's names, which differ from Kubernetes' only for CPUs.
const (
	vcore  = "vcore"
	memory = "memory"
	pods   = "pods"
)

// limit is the most of one resource: thousandths of a CPU, or whole units of any other.
type limit struct {
	resource string
	max      int64
}

func allZero(limits []limit) bool {
	return !slices.ContainsFunc(limits, func(l limit) bool { return l.max > 0 })
}

// requested is how much of a resource one pod with these requests takes.
func requested(requests *pb.Resources, name string) int64 {
	switch name {
	case vcore:
		return requests.GetMilliCpu()
	case memory:
		return requests.GetMemory()
	case pods:
		return 1
	}
	return requests.GetOther()[name]
}

// plus is sum + times x amount. It saturates, so that absurd requests cannot wrap round into room.
func plus(sum, amount int64, times int) int64 {
	if high, low := bits.Mul64(uint64(amount), uint64(times)); high == 0 && low <= uint64(math.MaxInt64-sum) {
		return sum + int64(low)
	}
	return math.MaxInt64
}

func inWords(name string, amount int64) string {
	if name == vcore {
		name = "cpu"
	}
	return fit.Amount(name, amount)
}

// fileAmount is narrower than a Kubernetes quantity: it has no sign, fraction or exponent.
var fileAmount = regexp.MustCompile(`^\s*(\d+)\s*([mk]|[MGTPE]i?|Ki)?\s*$`)

// parseAmount reads an amount in the queues file.
func parseAmount(name, text string) (int64, error) {
	parts := fileAmount.FindStringSubmatch(text)
	switch {
	case parts == nil && name == vcore:
		return 0, errors.New("must be a whole number of CPUs or of thousandths, such as 8 or 1500m")
	case parts == nil, parts[2] == "m" && name != vcore:
		return 0, errors.New("must be a whole number with at most a unit, such as 4, 500M or 16Gi")
	}
	return parseQuantity(parts[1]+parts[2], name == vcore)
}

func parseQuantity(text string, milli bool) (int64, error) {
	parsed, err := quantity.Parse(text)
	// The parser takes a bare suffix for zero.
	if err != nil || parsed.Sign() < 0 || !strings.ContainsAny(text, "0123456789") {
		return 0, errors.New("must be a quantity that is not negative")
	}
	scale, most := resource.Scale(0), int64(math.MaxInt64)
	if milli {
		scale, most = resource.Milli, most/1000
	}
	if parsed.CmpInt64(most) >= 0 {
		return math.MaxInt64, nil
	}
	return parsed.ScaledValue(scale), nil
}

// namespaceMax reads a namespace's quota, which is in Kubernetes' names and units.
func namespaceMax(annotations map[string]string) ([]limit, error) {
	amounts := map[string]string{}
	if text := annotations[keys.YuniKornNamespaceQuota]; text == "" {
		amounts["cpu"], amounts[memory] = annotations[keys.YuniKornNamespaceCPU], annotations[keys.YuniKornNamespaceMemory]
		maps.DeleteFunc(amounts, func(_, amount string) bool { return amount == "" })
	} else if json.Unmarshal([]byte(text), &amounts) != nil {
		return nil, fmt.Errorf(`%s must be JSON with its amounts in quotes, such as {"cpu": "8"}`, keys.YuniKornNamespaceQuota)
	}
	if len(amounts) > maxLimits {
		return nil, fmt.Errorf("it names more than %d resources", maxLimits)
	}
	var limits []limit
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount, err := parseQuantity(strings.TrimSpace(amounts[name]), name == "cpu")
		if err != nil {
			return nil, fmt.Errorf("%.70s is %.40q, and %w", name, amounts[name], err)
		}
		limits = append(limits, limit{cmp.Or(map[string]string{"cpu": vcore}[name], name), amount})
	}
	if allZero(limits) {
		return nil, nil
	}
	return limits, nil
}
