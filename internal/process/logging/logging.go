// Package logging gives every Plimsoll process the same log flags and format.
package logging

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Options choose what is logged and how. The zero value logs JSON from the info level up.
type Options struct {
	Level  string
	Format string
}

// AddFlags registers --log-level and --log-format.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Level, "log-level", "info", "least severe messages to log: debug, info, warn or error")
	flags.StringVar(&o.Format, "log-format", "json", "log format: json or text")
}

// New returns a logger that writes to w.
func (o *Options) New(w io.Writer) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(cmp.Or(o.Level, "info"))
	if err != nil || level > zapcore.ErrorLevel {
		return nil, fmt.Errorf("--log-level %q: want debug, info, warn or error", o.Level)
	}

	fields := zap.NewProductionEncoderConfig()
	fields.TimeKey = "time"
	fields.EncodeTime = zapcore.ISO8601TimeEncoder
	fields.EncodeDuration = zapcore.StringDurationEncoder

	var encoder zapcore.Encoder
	switch o.Format {
	case "", "json":
		encoder = zapcore.NewJSONEncoder(fields)
	case "text":
		encoder = zapcore.NewConsoleEncoder(fields)
	default:
		return nil, fmt.Errorf("--log-format %q: want json or text", o.Format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level)), nil
}
