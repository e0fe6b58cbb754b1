package scaleup

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

// patternSteps is the room of all the priority expander's patterns together. A step is about what
// matching one pattern such as "x*" costs.
const patternSteps = 20_000

var errTooIntricate = errors.New("the patterns are too many or too intricate; list plainer ones")

// patternReader compiles regular expressions until they have used up their room. A short one can
// be dear: x{1000} is compiled as a thousand steps, and an alias repeats it for nothing.
type patternReader struct{ used int }

func (r *patternReader) compile(text string) (*regexp.Regexp, error) {
	const stepsPerWideClass = 1000
	if r.used += 1 + len(text)/16 + stepsPerWideClass*wideClasses(text); r.used > patternSteps {
		return nil, errTooIntricate
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if r.used += steps(parsed); r.used > patternSteps {
		return nil, errTooIntricate
	}
	return regexp.Compile(text)
}

// wideClasses is no less than the count of classes that the parser goes through character by
// character: those of Unicode, and ranges beyond ASCII under a flag that may ignore case.
func wideClasses(text string) int {
	count := strings.Count(text, `\p`) + strings.Count(text, `\P`)
	beyondASCII := strings.Contains(text, `\x{`) || strings.ContainsFunc(text, func(c rune) bool { return c > unicode.MaxASCII })
	if beyondASCII && strings.Contains(text, "(?") {
		count += strings.Count(text, "-")
	}
	return count
}

// steps cannot overflow, as the parser refuses repeats whose product is above 1,000.
func steps(re *syntax.Regexp) int {
	count := 1 + len(re.Rune)/16
	for _, sub := range re.Sub {
		count += steps(sub)
	}
	if re.Op == syntax.OpRepeat {
		count *= max(re.Min, re.Max, 1)
	}
	return count
}
