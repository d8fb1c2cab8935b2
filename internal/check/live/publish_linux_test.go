package live

import (
	"testing"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

const publishPolicy = `capabilities = ["full_network", "queue_publish", "cache_access", "database_read"]
egress "queue" {
  hosts    = ["queue.example.com", "localhost", "203.0.113.7"]
  protocol = "nats"
  subjects = ["orders.*"]
}
egress "login" {
  hosts    = ["login.example.com"]
  protocol = "nats"
  subjects = ["orders.*"]
}
secret "QUEUE" {
  env    = "QUEUE"
  egress = ["login"]
}
egress "approved" {
  hosts    = ["approved.example.com"]
  protocol = "nats"
  subjects = ["orders.*"]
  approve  = true
}
egress "raw" {
  hosts    = ["raw.example.com"]
  protocol = "tcp"
  ports    = [4222]
}
egress "tunnel" { hosts = ["tunnel.example.com"] }
egress "inspected" {
  hosts   = ["inspected.example.com"]
  methods = ["GET"]
}
egress "cache" {
  hosts    = ["cache.example.com"]
  protocol = "redis"
}
egress "database" {
  hosts    = ["database.example.com"]
  protocol = "postgres"
}`

func publishTrial(t *testing.T, claims ...string) Trial {
	t.Helper()
	trial := Trial{Policy: netlab.Policy(t, publishPolicy), Layout: policy.AssumedLayout()}
	for _, claim := range claims {
		access, err := policy.ParseAccess("publish " + claim)
		lab.Check(t, err)
		trial.Accesses = append(trial.Accesses, access)
	}
	return trial
}

func TestPublishIsReplayed(t *testing.T) {
	t.Parallel()
	for want, claims := range map[policy.Effect][]string{
		policy.Allow: {
			"orders.new queue.example.com:4222", "orders.new localhost:4222", "orders.new 203.0.113.7:4222",
			"orders.new login.example.com:4222", "$SYS.x raw.example.com:4222", "any tunnel.example.com:443",
		},
		policy.Ask: {"orders.new approved.example.com:4222"},
		policy.Deny: {
			"users.new queue.example.com:4222", "orders.* queue.example.com:4222", "orders.new queue.example.com:4223",
			"users.new login.example.com:4222", "users.new approved.example.com:4222", "orders.new other.example.com:4222",
			"any inspected.example.com:443", "any cache.example.com:6379", "any database.example.com:5432",
		},
	} {
		outcomes, err := Replay(t.Context(), publishTrial(t, claims...))
		lab.Check(t, err)
		for _, o := range outcomes {
			if o.Verdict != Agreed || o.Observed != want {
				t.Errorf("%s: want agreement on %s", o, want)
			}
		}
	}
}

func TestAProxyThatIgnoresSubjectsIsCaught(t *testing.T) {
	t.Parallel()
	trial := publishTrial(t, "users.new queue.example.com:4222")
	trial.tamper = func(b *bundle.Bundle) {
		b.Manifest.Policy = randpolicy.Clone(b.Manifest.Policy)
		eachRule(func(e *policy.Egress) { e.Subjects = nil })(b.Manifest.Policy)
	}
	outcomes, err := Replay(t.Context(), trial)
	lab.Check(t, err)
	if o := outcomes[0]; o.Verdict != Disagreed || o.Observed != policy.Allow {
		t.Errorf("%s: want a disagreement", o)
	}
}

func TestASubjectThatCannotBeSentIsNotReplayed(t *testing.T) {
	t.Parallel()
	trial := publishTrial(t, "orders.new raw.example.com:4222")
	trial.Accesses[0].Name = "a\r\nb"
	outcomes, err := Replay(t.Context(), trial)
	lab.Check(t, err)
	if o := outcomes[0]; o.Verdict != NotReplayed {
		t.Errorf("%s: want it not replayed", o)
	}
}
