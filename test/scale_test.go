package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestThreeThousandGrantsNeedFewDescriptors(t *testing.T) {
	var read, write []string
	for i := range 1500 {
		read, write = append(read, fmt.Sprintf(`"./r%d/in/"`, i)), append(write, fmt.Sprintf(`"./w%d/in/"`, i))
	}
	paths := fmt.Sprintf("paths {\nread = [%s]\nwrite = [%s]\n", strings.Join(read, ","), strings.Join(write, ","))
	const script = `for i in 0 700 1499; do cat r$i/in/f; echo x > w$i/in/new; ! cat r$i/out && ! touch r$i/in/new && ! touch w$i/new || exit 1; done 2> /dev/null`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(`seq 0 1499 | sed 's,.*,r&/in w&/in,' | xargs mkdir -p; for i in 0 700 1499; do echo $i > r$i/in/f; echo hidden > r$i/out; done`)
		for _, guards := range []string{"", `deny = ["**/.env"]`} {
			limited := b.Command("/bin/sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh", lab.Sbxc(t), "run", b.Policy(anyFiles+paths+guards+"\n}"), "--", "sh", "-c", script)
			b.Finish(limited).Exits(0).Prints("0\n700\n1499\n")
			if got := b.Host("cat w*/in/new; rm w*/in/new"); got != "x\nx\nx\n" {
				t.Errorf("with %q the host has %q", guards, got)
			}
		}
	})
}

// Beyond a few hundred mounts, init takes pins and protected files from another copy of the tree.
func TestWithoutABrokerHundredsOfGuardsAllHold(t *testing.T) {
	const script = `for i in 100 250 399; do
		cat d$i/hook d$i/conf/open; echo x > d$i/new
		! cat d$i/.env && ! cat d$i/conf/.env && ! echo x >> d$i/hook && ! touch d$i/conf/new && ! mv d$i moved || exit 1
	done 2> /dev/null`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(`seq 100 399 | sed 's,.*,d&/conf,' | xargs mkdir -p; for d in d*; do echo secret > $d/.env; echo secret > $d/conf/.env; echo h > $d/hook; echo o > $d/conf/open; done`)
		policy := guardedBy(`deny = ["**/.env"]` + "\n" + `protect = ["**/hook", "**/conf"]`)
		b.Finish(withoutBroker(b, policy, nil, script)).Exits(0).Prints(strings.Repeat("h\no\n", 3))
		if got := b.Host("cat d*/new"); got != "x\nx\nx\n" {
			t.Errorf("the host has %q", got)
		}
	})
}
