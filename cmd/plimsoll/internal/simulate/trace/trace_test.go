package trace_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/simulate/trace"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
)

var spellings = map[string]string{
	"clean":          "name,arrival,duration,cpu,memory\na,0,5400,0.5,512Mi\nb,90,60,2,1.5Gi\n",
	"unsorted":       "name,arrival,duration,cpu,memory\nb,1m30s,1m,2,1536Mi\na,0s,1h30m,500m,512Mi",
	"windows":        "name,arrival,duration,cpu,memory\r\n\"a\",0,1:30:00,0.5,512Mi\r\n\"b\",0:01:30,60,2,1.5Gi\r\n",
	"macintosh":      "name,arrival,duration,cpu,memory\ra,0,5400,0.5,512Mi\rb,90,60,2,1.5Gi\r",
	"german":         "sep=;\nName;Arrival;Duration;CPU;Memory\na;0;5400;0,5;512Mi\nb;90;60;2,00;1,5Gi\n",
	"french":         "name;arrival;duration;cpu_milli;memory_mib\na;0;5\u202f400,0;500;512\nb;90;60;2\u00a0000;1 536\n",
	"tabs":           "name\tarrival\t\tduration\tcpu\tmemory\na\t0\t\t5400\t0.5\t512Mi\nb\t90\t\t60\t2\t1.5Gi\n",
	"title and gaps": "Jobs of 5\" disks,,,,\n,,,,\n name , arrival , duration , cpu , memory,,\na, 0, 5.4E+03, .5, 512 Mi,,\n,,,,\nb,90,60,2,1.5Gi\n,,,,\n",
	"unix times":     "name,arrival,duration,cpu,memory\na,1767225600,5400,0.5,536870912\nb,1767225690,60,2,1.5Gi\n",
	"dates":          "name,arrival,duration,cpu,memory\na,2026-01-01 10:00,5400,0.5,512Mi\nb,2026-01-01T11:01:30+01:00,60,2,1.5Gi\n",
	"local dates":    "name,arrival,duration,cpu,memory\na,13.01.2026 9:00,5400,0.5,512Mi\nb,2026/1/13 09:01:30,60,2,1.5Gi\n",
	"lifetimes":      "name,cpu_milli,memory_mib,creation_time,deletion_time,scheduled_time\na,500,512,10,5430,30\nb,2000,1536,100,160,\n",
}

func TestSpellingsAgree(t *testing.T) {
	want := []trace.Job{
		{Name: "a", Count: 1, Duration: 90 * time.Minute, MilliCPU: 500, Memory: 512 << 20},
		{Name: "b", Count: 1, Arrival: 90 * time.Second, Duration: time.Minute, MilliCPU: 2000, Memory: 1536 << 20},
	}
	for name, text := range spellings {
		got, err := trace.Parse("t.csv", []byte(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(got.Jobs, want) || got.Start.IsZero() == strings.HasSuffix(name, "dates") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

const everyColumn = "arrival,duration,gpu,GPU type,count,node_selector,tolerates,safe-to-evict,team\n0,1,2,T4|A10|T4,3,a=b c=,spot,FALSE,x\n"

func TestOptionalColumns(t *testing.T) {
	got, err := trace.Parse("t.csv", []byte(everyColumn))
	want := &trace.Trace{Ignored: []string{"team"}, Jobs: []trace.Job{{
		Name: "line 2", Count: 3, Duration: time.Second, GPUs: 2, GPUTypes: []string{"A10", "T4"},
		NodeSelector: map[string]string{"a": "b", "c": ""}, Tolerates: []string{"spot"}, Pinned: true,
	}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

const head = "arrival,duration,cpu,memory,count\n"

var refusals = map[string]string{
	"":                                  "no header",
	head:                                "no pods",
	"name,duration,cpu\n":               "line 1: the header has no arrival column",
	"arrival,duration\n":                "no cpu, memory or gpu",
	"arrival,duration,cpu,cpu_milli\n":  "both give the cpu",
	head + "0,,1":                       "line 2: duration is empty",
	head + "0,-5,1":                     `line 2: duration: "-5"`,
	head + "0,1:30,1":                   `duration: "1:30"`,
	head + "0,1e12,1":                   "over ten years",
	head + "01/02/2026,1,1":             "date written as",
	head + "46024.375,1,1\n46024.5,1,1": "day numbers",
	"name,arrival,duration,cpu\na,1,1,1\nTotal,1,1,1": "line 3: \"Total\" looks like a row of totals",
	head + "0,1,NaN":                         `cpu: "NaN"`,
	head + "0,1,1e99":                        "too large",
	head + `0,"1,200",1`:                     "thousands or a fraction",
	"arrival;duration;cpu\n1.200;1;1":        "thousands or a fraction",
	head + "0,1,1,512":                       "give a unit",
	head + "0,1,1,4GB":                       "not a Kubernetes quantity",
	head + "0,1,1,1Gi,1.5":                   "not a whole number",
	head + "0,1,1,1Gi,0":                     "less than 1",
	head + "0,1,1,1Gi,3000000":               "limit of 2000000 pods",
	head + "0,1,0,5,1Gi,1":                   "6 cells under 5 headings",
	head + "0,1,\"1\n":                       "not valid CSV",
	head + "0,1,1\n2026-01-01 00:00,1,1":     "lines 2 and 3: one arrival is a date",
	head + "0,1,1\n1767225600,1,1":           "ten years apart",
	"creation_time,deletion_time,cpu\n9,5,1": "deletion_time is not within",
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range refusals {
		_, err := trace.Parse("t.csv", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "t.csv: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyColumn)
	for _, text := range spellings {
		f.Add(text)
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stall.Limit(t)
		got, err := trace.Parse("t.csv", []byte(text))
		if err != nil {
			return
		}
		if got.Jobs[0].Arrival != 0 || got.Pods() > trace.MaxPods {
			t.Fatalf("got %+v", got)
		}
		var last time.Duration
		for _, job := range got.Jobs {
			if job.Arrival < last || job.Duration < 0 || job.Count < 1 || min(job.MilliCPU, job.Memory, job.GPUs) < 0 {
				t.Fatalf("got %+v", job)
			}
			last = job.Arrival
		}
	})
}
