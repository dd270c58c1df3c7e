# Completion of tperf for bash. Commands and flags come from its own help.
# shellcheck shell=bash

_tperf() {
  local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices='' i
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    ((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  done
  local like=$command
  [[ $command != diff ]] || like=report
  [[ $command != top ]] || like=record
  if ((COMP_CWORD == 1)); then
    choices="$("$1" --help | sed -n 's/^  \([a-z]*\)  .*/\1/p') --help --version"
  else
    case $like:${COMP_WORDS[COMP_CWORD - 1]} in
      record:-e | record:--event | record:--follower) choices=$("$1" list 2>/dev/null | cut -d ' ' -f 1) ;;
      record:--capture) choices='auto bpf perf stop' ;;
      record:--unwind) choices='dwarf fp kernel-fp none' ;;
      record:--call-graph) choices='dwarf fp' ;;
      record:-F | record:--freq) choices='max' ;;
      report:--by) choices='process pid thread module host container unit label:' ;;
      report:-f | report:--format) choices=$("$1" report --help | sed -n '/^Formats/,/^$/s/^  \([a-z]*\) .*/\1/p') ;;
      report:--weight) choices='samples event' ;;
      report:--group) choices='process thread state pid tid reason host container unit label:' ;;
      report:--frames | script:--frames | stacks:--frames) choices='language native all' ;;
      report:--sort) choices='self total comm pid tid dso sym' ;;
      *) [[ $word != -* ]] || choices="--help $("$1" "$command" --help 2>/dev/null |
        sed -n 's/^  *\(-[a-zA-Z], \)\?\(--[a-z][a-z-]*\).*/\2/p')" ;;
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -o bashdefault -F _tperf tperf
