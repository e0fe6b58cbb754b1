// Package quantity is the only reader of quantities that others wrote.
//
// Kubernetes' own parser and arithmetic write a number out in full, so 1e-999999999 takes hours
// to parse, and 1e999999999 as long to add to 1.
package quantity

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Max is where amounts saturate. The API server admits quantities that overflow an int64, and such
// a pod must stay too large for any node rather than wrap round to a small one.
const Max = 1 << 60

const maxLength, maxExponent = 64, 99

var errNotQuantity = errors.New("not a quantity")

// Parse reads a quantity of at most 64 characters, with an exponent of at most 99 either way.
func Parse(text string) (resource.Quantity, error) {
	if len(text) > maxLength {
		return resource.Quantity{}, errNotQuantity
	}
	if at := strings.LastIndexAny(text, "eE"); at >= 0 {
		// What is no number at all is the suffix E or Ei, or is refused below.
		if exponent, _ := strconv.ParseInt(text[at+1:], 10, 64); exponent < -maxExponent || exponent > maxExponent {
			return resource.Quantity{}, errNotQuantity
		}
	}
	return resource.ParseQuantity(text)
}

// ParseStored is [Parse] for what the API server may have stored, which can be of any size.
func ParseStored(text string) (resource.Quantity, error) {
	parsed, err := Parse(text)
	if err == nil {
		return parsed, nil
	}
	number := strings.TrimRight(text, "numkMGTPE")
	if size, _ := strconv.ParseFloat(number, 64); size >= Max*1e9 && strings.Trim(number, "0123456789.eE+") == "" {
		return *resource.NewQuantity(Max, resource.DecimalSI), nil
	}
	return parsed, err
}

// Bounded returns the quantity in a form that is quick to add and compare, and whether that is another.
func Bounded(q resource.Quantity) (bounded resource.Quantity, changed bool) {
	switch {
	case q.IsZero(): // It may have any exponent.
		return resource.Quantity{}, true
	case math.Abs(q.AsApproximateFloat64()) > Max:
		return *resource.NewQuantity(int64(q.Sign())*Max, resource.DecimalSI), true
	}
	return q, false
}

// Amount returns the quantity in whole units or in thousandths, rounded up, and within ±[Max].
func Amount(q resource.Quantity, scale resource.Scale) int64 {
	switch {
	case q.IsZero():
		return 0
	case q.Sign() < 0: // Kubernetes' rounding of these can overflow into a positive amount.
		q = q.DeepCopy()
		q.Neg()
		return -Amount(q, scale)
	case math.Abs(q.AsApproximateFloat64())*math.Pow10(-int(scale)) >= Max:
		return Max
	}
	return q.ScaledValue(scale)
}
