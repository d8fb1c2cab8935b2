package streams

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/streams/schema"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// ErrInput is wrapped by the error for arguments or standard input that fail the policy's checks.
var ErrInput = errors.New("the input is refused")

// maxCheckedBytes bounds input that is read whole, where the policy gives no max_size.
const maxCheckedBytes = 64 << 20

func refuseInput(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInput, fmt.Sprintf(format, args...))
}

// describeMaxSize quotes input.max_size for a message.
func describeMaxSize(in *policy.Input) string {
	if in.MaxSize == nil {
		return fmt.Sprintf("%d MiB, the most that is checked without input.max_size (%s)", maxCheckedBytes>>20, in.Origin)
	}
	return fmt.Sprintf("input.max_size = %q (%s)", in.MaxSize.Text, in.MaxSize.Origin)
}

// checkInput makes the checks that come before the launch. What it has read becomes
// the workload's standard input.
func (s *Streams) checkInput(ctx context.Context) error {
	in := s.request.Policy.Input
	if in == nil {
		return nil
	} else if in.Schema == "" && len(in.Reject) == 0 {
		if in.MaxSize != nil && stdio.Remaining(s.request.Stdin) > in.MaxSize.Value {
			return refuseInput("standard input is longer than %s", describeMaxSize(in))
		}
		return nil
	}
	return s.checkWhole(ctx, in)
}

// checkWhole checks the arguments, and reads and checks all of standard input.
func (s *Streams) checkWhole(ctx context.Context, in *policy.Input) error {
	var rejected []*regexp.Regexp
	for _, text := range in.Reject {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return fmt.Errorf("input.reject (%s): %w", in.Origin, err)
		}
		rejected = append(rejected, pattern)
	}
	checkRejected := func(what string, text []byte) error {
		for _, pattern := range rejected {
			if pattern.Match(text) {
				return refuseInput("%s matches %#q of input.reject (%s)", what, pattern.String(), in.Origin)
			}
		}
		return nil
	}
	for i, arg := range s.request.Args {
		if err := checkRejected(fmt.Sprint("argument ", i), []byte(arg)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.request.Env)) {
		value := s.request.Env[name]
		if err := cmp.Or(checkRejected("a variable's name", []byte(name)), checkRejected("the variable "+name, []byte(value))); err != nil {
			return err
		}
	}
	data, err := s.readInput(ctx, in)
	if err != nil {
		return err
	}
	s.request.Stdin, s.inputChecked = bytes.NewReader(data), true
	s.request.InputHashed(fmt.Sprintf("sha256:%x", sha256.Sum256(data)))
	if err := checkRejected("standard input", data); err != nil {
		return err
	}
	if len(rejected) > 0 {
		if err := eachJSONString(data, func(text string) error { return checkRejected("a JSON string in standard input", []byte(text)) }); err != nil {
			return err
		}
	}
	return checkSchema(ctx, in, data)
}

// eachJSONString visits the strings of the JSON values that a text starts with, as the
// workload would decode them: an escape must not hide what the policy rejects.
func eachJSONString(data []byte, visit func(string) error) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return nil
		} else if text, ok := token.(string); ok {
			if err := visit(text); err != nil {
				return err
			}
		}
	}
}

func checkSchema(ctx context.Context, in *policy.Input, data []byte) error {
	if in.Schema == "" {
		return nil
	}
	compiled, err := schema.Compile([]byte(in.Schema))
	if err != nil {
		return fmt.Errorf("cannot use input.schema (%s): %w", in.Origin, err)
	}
	if err := compiled.Check(ctx, data); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return refuseInput("standard input does not meet input.schema (%s): %v", in.Origin, err)
	}
	return nil
}

// readInput reads all of standard input, within its bound and the run's timeout.
func (s *Streams) readInput(ctx context.Context, in *policy.Input) ([]byte, error) {
	source, limit := s.request.Stdin, int64(maxCheckedBytes)
	if source == nil {
		return nil, nil
	} else if in.MaxSize != nil {
		limit = in.MaxSize.Value
	}
	if file, ok := source.(*os.File); ok && stdio.IsTerminal(file) {
		return nil, fmt.Errorf("input (%s) checks all of standard input before the launch, and that is a terminal; pipe the input in, or add </dev/null", in.Origin)
	}
	if timeout := time.Duration(quota.Limit(s.request.Policy, policy.QuotaTimeout)); timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, timeout,
			refuseInput("standard input did not end within %s; close it, or add </dev/null", s.request.Policy.DescribeQuota(policy.QuotaTimeout)))
		defer cancel()
	}
	reader, err := stdio.NewReader(source)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	defer context.AfterFunc(ctx, reader.Interrupt)()
	data, err := io.ReadAll(io.LimitReader(reader, max(limit, limit+1)))
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fmt.Errorf("cannot read standard input: %w", err)
	case int64(len(data)) > limit:
		return nil, refuseInput("standard input is longer than %s", describeMaxSize(in))
	}
	return data, nil
}
