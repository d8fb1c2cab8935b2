package gitconfig

import (
	"fmt"
	"slices"
	"strings"
)

var (
	subsectionEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	valueEscaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

// AppendTo adds the entry to the text of a file, with a section header of its own.
func (e Entry) AppendTo(text []byte) []byte {
	section, subsection, name := e.Split()
	if e.Pattern() != e.Key || subsection != "" {
		section += ` "` + subsectionEscaper.Replace(subsection) + `"`
	}
	if text = fmt.Appendf(text, "[%s]\n\t%s", section, name); !e.Implicit {
		text = fmt.Appendf(text, ` = "%s"`, valueEscaper.Replace(e.Value))
	}
	return append(text, '\n')
}

// preferences are the settings that shape commits and output, and that hold no credential, address or command.
var preferences = strings.Fields(`
	user.name user.email user.useconfigonly author.name author.email committer.name committer.email
	core.abbrev core.attributesfile core.autocrlf core.commentchar core.eol core.excludesfile
	core.quotepath core.safecrlf core.sharedrepository core.whitespace
	init.defaultbranch branch.autosetupmerge branch.autosetuprebase branch.sort tag.sort commit.cleanup commit.verbose
	pull.ff pull.rebase push.autosetupremote push.followtags fetch.prune fetch.prunetags merge.conflictstyle merge.ff merge.log
	rebase.autosquash rebase.autostash rebase.updaterefs rerere.enabled rerere.autoupdate diff.algorithm diff.renames
	i18n.commitencoding i18n.logoutputencoding log.date status.showuntrackedfiles color.ui safe.directory`)

// IsPreference reports whether a setting is the user's identity, or a preference that holds nothing secret.
func (e Entry) IsPreference() bool { return slices.Contains(preferences, e.Key) }
