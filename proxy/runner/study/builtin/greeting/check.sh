# This task measures what one round trip costs. All that can go wrong is that the agent makes files.
[ -z "$(ls)" ] || { echo "a greeting needs no files, but there is $(ls | head -n 1)"; exit 1; }
