# The test of how the text views shorten names.
$(UNIT)/shorten: $(addprefix $(BUILD)/obj/ctl/,view/shorten.o terminal.o progress.o)
