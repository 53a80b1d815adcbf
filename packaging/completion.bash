# Completes the subcommands and options of Tessar's commands from their --help, and else file names.
_tessar() {
  local word=${COMP_WORDS[COMP_CWORD]} subcommands choices command=("$1")
  subcommands=$("$1" --help | sed -n "s/^  ${1##*/} \([a-z]\+\) [A-Z-].*/\1/p" | sort -u)
  if [[ $word == -* ]]; then
    ! grep -qxF -- "${COMP_WORDS[1]}" <<<"$subcommands" || command+=("${COMP_WORDS[1]}")
    choices=$("${command[@]}" --help | grep -oE '^ +-[a-zA-Z, -]+' | grep -oE -- '--[a-z-]+' | sort -u)
  elif ((COMP_CWORD == 1)); then
    choices="$subcommands"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  [[ $word == -* ]] || ((${#COMPREPLY[@]} == 0)) ||
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
}
complete -o default -o filenames -F _tessar raster-calc sar-cs-image
