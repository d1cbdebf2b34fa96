package console

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

// maxCounted is how far a list counts from its page on, where that takes reading each letter.
const maxCounted = 10_000

// listing is what the pages of letters and of causes share.
type listing struct {
	Path      string
	Filter    query
	Consumers []string
	Problem   string // with the filter

	// counted is what an index says of the selected letters. It is nil if the filter
	// has more than a consumer, and each letter must be read.
	counted map[string]*letters.Survey
	unfiled bool // counted has no causes

	number             int // of the page, from 1
	First, Last, Total int // the first two are places, from 1
	Previous, Next     string
}

// listing reads the filter. If that is bad, it sets Problem, so that the form comes back as it was typed.
func (c *Handler) listing(v *visit) (l listing, selection deadletter.Selection, err error) {
	l = listing{Path: v.URL.Path, Filter: query{"all": {"1"}}}
	n, pageErr := positive("page", v.Form.Get("page"))
	l.number = int(min(max(n, 1), math.MaxInt32/(2*pageSize)))
	l.First = (l.number-1)*pageSize + 1

	causes := 0
	if l.Path == "/causes" {
		causes = l.number * pageSize
	}
	overview, err := c.reports.Overview(v.Context(), letters.Intervals{Start: time.Now()}, causes)
	if err != nil {
		return l, selection, err
	}
	l.Consumers = slices.Sorted(maps.Keys(overview.Consumers))

	narrowed := false
	for _, name := range append([]string{"closed"}, filters...) {
		for _, value := range v.URL.Query()[name] {
			if name != "consumer" || overview.Consumers[value] == nil { // a name may end in a space
				value = strings.TrimSpace(value)
			}
			l.Filter[name], narrowed = append(l.Filter[name], value), narrowed || name != "consumer" && value != ""
		}
	}
	if selection, err = l.Filter.selection(); err != nil || pageErr != nil {
		l.Problem = errors.Join(err, pageErr).Error()
	}
	if selection.Closed = l.Filter.Get("closed") == "1"; !narrowed {
		l.counted, l.unfiled = overview.Consumers, overview.Unfiled
		maps.DeleteFunc(l.counted, func(name string, _ *letters.Survey) bool {
			return selection.Consumer != "" && name != selection.Consumer
		})
	}
	return l, selection, nil
}

func (l listing) countedLetters() (n int) {
	for _, s := range l.counted {
		n += int(s.Parked + s.Marked + s.Retrying + s.Waiting)
	}
	return n
}

func (l listing) pageURL(n int, pairs ...string) string {
	return l.Filter.URL(l.Path, append([]string{"all", "", "page", decimal(int64(n))}, pairs...)...)
}

// turn sets the places and the links from Total. Letters may have closed since the page was
// linked to, and it then returns the address of the last page.
func (l *listing) turn() (elsewhere string) {
	last := max((l.Total+pageSize-1)/pageSize, 1)
	if l.number > last {
		return l.pageURL(last)
	}
	if l.Last = min(l.number*pageSize, l.Total); l.number > 1 {
		l.Previous = l.pageURL(l.number - 1)
	}
	if l.number < last {
		l.Next = l.pageURL(l.number + 1)
	}
	return ""
}

type listPage struct {
	listing
	Letters []deadletter.Letter
	AnyOpen bool
	More    bool // than Total

	Ticked bool   // each box starts so
	Toggle string // the same page with the opposite
	From   string // this page, for a way back
}

func (c *Handler) list(v *visit) error {
	l, selection, err := c.listing(v)
	if err != nil {
		return err
	}
	page := listPage{listing: l, Ticked: v.Form.Get("ticked") == "1"}
	if page.Problem != "" {
		return c.render(v, http.StatusBadRequest, "letters", page)
	}
	for l, err := range v.client.List(v.Context(), selection) {
		if err != nil {
			return err
		}
		if page.counted != nil && len(page.Letters) == pageSize {
			page.Total = max(page.Total+1, page.countedLetters())
			break
		}
		if page.More = page.Total == page.First-1+maxCounted; page.More {
			break
		}
		if page.Total++; page.Total >= page.First && len(page.Letters) < pageSize {
			page.Letters = append(page.Letters, l)
			page.AnyOpen = page.AnyOpen || l.State != deadletter.StateClosed
		}
	}
	if elsewhere := page.turn(); elsewhere != "" {
		return v.redirect(elsewhere)
	}
	_, page.From, _ = strings.Cut(page.pageURL(page.number), "?")
	if page.Toggle = page.pageURL(page.number, "ticked", "1"); page.Ticked {
		page.Toggle = page.pageURL(page.number)
	}
	return c.render(v, http.StatusOK, "letters", page)
}

// List returns the address of the list on which the letters were chosen.
func (q query) List() string {
	if from, _ := url.ParseQuery(q.Get("from")); len(from) > 0 {
		return query(from).URL("/letters")
	}
	return q.URL("/letters", "id", "", "all", "", "force", "", "new-key", "", "operation", "")
}

// Back is where Cancel leads: to that list, or to the page of the one letter.
func (q query) Back() string {
	if id, _ := positive("", q.Get("id")); id != 0 && len(q["id"]) == 1 && q.Get("from") == "" {
		return "/letters/" + decimal(id)
	}
	return q.List()
}

type causesPage struct {
	listing
	Causes  []causeRow
	Letters int
}

type causeRow struct {
	deadletter.SummaryRow
	URL string // of its letters
}

func (c *Handler) listCauses(v *visit) error {
	l, selection, err := c.listing(v)
	if err != nil {
		return err
	}
	page := causesPage{listing: l}
	if page.Problem != "" {
		return c.render(v, http.StatusBadRequest, "causes", page)
	}
	all, err := page.count(v, selection)
	if err != nil {
		return err
	}
	if elsewhere := page.turn(); elsewhere != "" {
		return v.redirect(elsewhere)
	}
	for _, group := range all[page.First-1 : page.Last] {
		row := causeRow{SummaryRow: group}
		if group.Cause != letters.OtherCauses {
			row.URL = page.Filter.URL("/letters", "all", "", "consumer", group.Consumer, "cause", group.Cause)
		}
		page.Causes = append(page.Causes, row)
	}
	return c.render(v, http.StatusOK, "causes", page)
}

// count sets the totals, and returns the causes up to the end of the page at least, largest first.
func (page *causesPage) count(v *visit, selection deadletter.Selection) (all []deadletter.SummaryRow, err error) {
	if page.counted == nil || page.unfiled {
		all, err = v.client.Summary(v.Context(), selection)
		for _, group := range all {
			page.Total, page.Letters = page.Total+1, page.Letters+group.Letters
		}
		return all, err
	}

	for consumer, s := range page.counted {
		page.Total += s.AllCauses
		for _, c := range s.Causes {
			all = append(all, deadletter.SummaryRow{Consumer: consumer, Cause: c.Cause, Letters: int(c.Letters), Oldest: c.Oldest, Newest: c.Newest, Example: c.Example})
		}
	}
	page.Letters = page.countedLetters()
	slices.SortFunc(all, func(a, b deadletter.SummaryRow) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Example, b.Example))
	})
	return all, nil
}
