package logging

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLevelAndFormat(t *testing.T) {
	for options, wantJSON := range map[Options]bool{{}: true, {Level: "warn", Format: "text"}: false} {
		var out strings.Builder
		log, err := options.New(&out)
		if err != nil {
			t.Fatal(err)
		}
		log.Debug("quiet")
		log.Warn("loud")
		if got := out.String(); strings.Contains(got, "quiet") || !strings.Contains(got, "loud") || json.Valid([]byte(got)) != wantJSON {
			t.Errorf("%+v wrote %q", options, got)
		}
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for options, flag := range map[Options]string{{Level: "loud"}: "--log-level", {Level: "fatal"}: "--log-level", {Format: "xml"}: "--log-format"} {
		if _, err := options.New(nil); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}
