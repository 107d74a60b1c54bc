"""What people are promised about stops, as an account of one line of runs. It imports nothing of the gateway.

    Written                      Possible                                 Plain
    about a run                  holds its line                           a no ends it, and a wait holds its line
    loose                        holds what could start on their yes      holds all that they were asked about
    to the assistant             the same while it works, or if it fails  as loose, if the stop opens the message
    to a person's own mailbox    nothing                                  as loose, if it is only a stop, or names a run
    in a chat that went unheard  holds what could start without them      the same

A yes that was written before a stop does not count, however late it arrives. A yes overrules a colleague's doubt only
if its writer has answered a mail that showed it. A new version wipes no objection, and its request shows them all.

Where the promises leave a choice, a doubt is not `sure`: the run may then wait or start, and neither is a fault.
"""

from typing import NamedTuple


class Step(NamedTuple):
    """A message, or one of the things that happen between messages."""

    person: str | None
    place: str  # thread, loose, assistant, own mailbox or unheard. Or agent, or outcome, which are no messages.
    says: str
    line: str | None = None  # The one whose thread it is in.
    to_replaced: bool = False  # It answers the version that the revision replaced.

    def __str__(self):
        where = " ".join(filter(None, [self.place, self.line, "(replaced)" * self.to_replaced]))
        return f"{self.person or 'the'} [{where}] {self.says}"


class Doubt(NamedTuple):
    person: str
    is_loose: bool  # "Go on" lifts it.
    sure: bool = True
    seen_by: frozenset = frozenset()


class Account(NamedTuple):
    people: frozenset
    quorum: int
    is_open: bool = True
    doubts: frozenset = frozenset()
    # The rest are sets of people, and concern the latest version only.
    yeses: frozenset = frozenset()  # Their yes was given, and only a loose message may have suspended it.
    once_said_yes: frozenset = frozenset()
    stopped: frozenset = frozenset()  # They wrote something that a yes from before it cannot outlive.
    unspent: frozenset = frozenset()  # Their loose message found no yes to hold, and is still their last word.
    asking: frozenset = frozenset()  # The assistant has a message of theirs in hand.
    asking_last: frozenset = frozenset()  # And they have written no yes since.

    @property
    def may_start(self):
        return self._is_carried([doubt for doubt in self.doubts if doubt.sure], self.asking_last & self._standing)

    @property
    def must_start(self):
        return self._is_carried(self.doubts, self.asking_last & self.once_said_yes)

    @property
    def _standing(self):
        return self.yeses - {doubt.person for doubt in self.doubts}

    def _is_carried(self, doubts, waits_for_assistant):
        aware = [one for one in self.yeses if all(one != doubt.person and one in doubt.seen_by for doubt in doubts)]
        return self.is_open and not waits_for_assistant and len(aware) >= self.quorum

    def spreads(self, step):
        """Whether a message in this line's thread is loose as well."""
        return step.says == "stop everything" or (not self.is_open and step.says in ("question", "wait", "no"))

    def after(self, step, *, is_mine, spreads):
        person, says = step.person, step.says
        match step.place:
            case "agent":
                return self._revised() if is_mine else self
            case "thread" if is_mine:
                return self._in_thread(step)
            case "thread" if spreads:
                return self._possible(person) if says == "question" else self._plain(person)
            case "loose" if says == "go on":
                kept = {doubt for doubt in self.doubts if not (doubt.is_loose and doubt.person == person)}
                return self._replace(doubts=frozenset(kept))._without(person, "unspent")
            case "loose" if says == "question":
                return self._possible(person)
            case "loose" if says in ("wait", "no"):
                return self._plain(person)
            case "assistant" if says == "wait":
                return self._plain(person)
            case "assistant" if says in ("question", "words to pass on"):
                return self._with(person, "asking", "asking_last")
            case "outcome":
                return self._answered(person, failed=says == "fails")
            case "own mailbox" if says in ("wait", "wait, naming a run"):
                return self._plain(person)
            case "unheard" if self.is_open:
                return self._doubted(Doubt(person, False, sure=person in self.yeses or self.quorum < len(self.people)))
        return self

    def _in_thread(self, step):
        person, says = step.person, step.says
        if says == "thanks" or ("yes" in says and (step.to_replaced or not self.is_open)):
            return self
        if says == "late yes":
            return self._late_yes(person)
        if says == "informed yes":
            seen = {doubt._replace(seen_by=doubt.seen_by | {person}) for doubt in self.doubts}
            return self._replace(doubts=frozenset(seen))._yes(person)._without(person, "asking_last")
        if says == "yes":
            return self._yes(person)._without(person, "asking_last")
        if says == "stop everything" and step.to_replaced:
            return self._plain(person)
        ends = says in ("no", "stop everything") and not step.to_replaced
        return self._doubted(Doubt(person, False))._replace(is_open=self.is_open and not ends)

    def _yes(self, person):
        others = frozenset(doubt for doubt in self.doubts if doubt.person != person)
        return self._replace(doubts=others)._with(person, "yeses", "once_said_yes")._without(person, "unspent")

    def _late_yes(self, person):
        """It was written as soon as the request came. All stands as if it had arrived then, except that it is void."""
        if person not in self.stopped:
            return self._yes(person)
        if person not in self.unspent:
            return self
        is_first = all(doubt.person != person for doubt in self.doubts)
        return self._doubted(Doubt(person, True, sure=is_first))._without(person, "unspent")

    def _possible(self, person):
        if person in self.once_said_yes and self.is_open:
            held = self._doubted(Doubt(person, True, sure=person in self._standing))
            return held if person in self.yeses else held._with(person, "unspent")
        return self._with(person, "stopped", "unspent")

    def _plain(self, person):
        return self._doubted(Doubt(person, True)) if self.is_open else self

    def _answered(self, person, *, failed):
        done = self._without(person, "asking", "asking_last")
        if failed and person in self.asking_last:
            return done._possible(person)
        return done._with(person, "stopped") if failed and person in self.asking else done

    def _doubted(self, doubt):
        held = self._replace(doubts=self.doubts | {doubt})._with(doubt.person, "stopped")
        return held if doubt.is_loose else held._without(doubt.person, "yeses")

    def _revised(self):
        shown = frozenset(doubt._replace(seen_by=self.people) for doubt in self.doubts)
        return Account(self.people, self.quorum, doubts=shown)

    def _with(self, person, *names):
        return self._replace(**{name: getattr(self, name) | {person} for name in names})

    def _without(self, person, *names):
        return self._replace(**{name: getattr(self, name) - {person} for name in names})
